// Command ballast-controller runs the databases that the ballast.db API describes.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/ballast-db/ballast/pkg/controller"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	err := controller.NewCommand().ExecuteContext(ctx)
	stop()
	if err != nil {
		os.Exit(1)
	}
}
