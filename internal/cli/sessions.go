package cli

import (
	"context"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	v1 "github.com/ballast-db/ballast/pkg/apis/ballast/v1"
)

func (a *app) sessions() *cobra.Command {
	return a.printing(a.command("sessions DATABASE", "List running queries, what they wait for, and who blocks whom", "sessions shop\nsessions shop -o wide",
		func(ctx context.Context, args []string) error {
			call := a.call(http.MethodGet, args[0], "sessions")
			if a.printer != nil {
				var all v1.DatabaseSessions
				if err := call.Do(ctx).Into(&all); err != nil {
					return err
				}
				return a.result(&all, "")
			}
			table, err := serverTable(ctx, call)
			if err != nil {
				return err
			} else if len(table.Rows) == 0 {
				fmt.Fprintf(a.errOut, "No query runs on %s, and no transaction is open.\n", args[0])
				return nil
			}
			for _, row := range table.Rows {
				if last := len(row.Cells) - 1; *a.format.OutputFormat != wide {
					row.Cells[last] = shorten(fmt.Sprint(row.Cells[last]), 60)
				}
			}
			return a.printTable(table)
		}))
}
