// Command kubectl-ballast is the kubectl plugin.
package main

import (
	"cmp"
	"context"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // As kubectl has them.

	"github.com/ballast-db/ballast/internal/cli"
)

// version is set by make dist. go install records the module's.
var version string

func main() {
	args := os.Args[1:]
	// kubectl completes a plugin's arguments by calling a program of this name, which can be a link to this one.
	if strings.HasPrefix(filepath.Base(os.Args[0]), "kubectl_complete-") {
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		version = cmp.Or(version, build.Main.Version)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	// A second Ctrl-C ends the program whatever it is doing.
	context.AfterFunc(ctx, stop)
	os.Exit(cli.Run(ctx, version, args, genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}))
}
