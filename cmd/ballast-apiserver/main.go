// Command ballast-apiserver serves the ballast.db API.
package main

import (
	"os"

	"k8s.io/apiserver/pkg/server"
	"k8s.io/component-base/cli"

	"github.com/ballast-db/ballast/pkg/apiserver"
)

func main() {
	command := apiserver.NewCommand()
	command.SetContext(server.SetupSignalContext())
	os.Exit(cli.Run(command))
}
