package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/ballast-db/ballast/internal/spec"
	v1 "github.com/ballast-db/ballast/pkg/apis/ballast/v1"
)

// login holds the flags that ask for one.
type login struct {
	access, database, ttl string
}

func (l *login) addFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&l.access, "access", "", "ReadOnly, the default, ReadWrite, or Owner, which may also change the schema.")
	flags.StringVarP(&l.database, "database", "d", "", "The database inside the engine. Defaults to app.")
	flags.StringVar(&l.ttl, "ttl", "", "How long the login and its sessions last, up to 24h. Defaults to 1h.")
	offer(command, "access", spec.Levels()...)
}

func (l login) request(name string) request {
	return request{database: name, subresource: "credentials", body: &v1.CredentialsRequest{
		Spec: v1.CredentialsRequestSpec{Access: l.access, Database: scalar(l.database), TTL: scalar(l.ttl)},
	}}
}

func (a *app) credentials() *cobra.Command {
	var (
		wanted login
		caFile string
	)
	command := a.command("credentials DATABASE", "Make a login that expires, in your name",
		"credentials shop\ncredentials shop --access ReadWrite --ttl 15m --ca-file ca.crt\ncredentials shop -o jsonpath={.uri}", func(ctx context.Context, args []string) error {
			var made v1.Credentials
			if err := a.send(ctx, wanted.request(args[0]), &made); err != nil {
				return err
			}
			if caFile != "" {
				if err := os.WriteFile(caFile, []byte(made.CA), 0o600); err != nil {
					return err
				}
			}
			if a.printer != nil {
				return a.result(&made, "")
			}
			a.table([]string{"Username:", made.Username}, []string{"Password:", made.Password}, []string{"Database:", made.Database}, []string{"Access:", made.Access},
				[]string{"Expires:", stamp(made.ExpirationTime.Time) + ", " + relative(&made.ExpirationTime)},
				[]string{"Host:", fmt.Sprintf("%s:%d", made.Host, made.Port)}, []string{"URI:", made.URI})
			fmt.Fprintln(a.errOut, "\nFrom outside the cluster, connect through:", a.again("ballast proxy", args[0]))
			return nil
		})
	wanted.addFlags(command)
	command.Flags().StringVar(&caFile, "ca-file", "", "Write the certificates that verify the server to this file.")
	return a.printing(command)
}
