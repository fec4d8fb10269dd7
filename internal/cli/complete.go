package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
)

// offer completes a flag with fixed words.
func offer[T ~string](command *cobra.Command, flag string, choices ...T) {
	var words []string
	for _, choice := range choices {
		words = append(words, string(choice))
	}
	_ = command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
}

// lister returns the words that may come after some arguments, or none if it cannot find out.
type lister func(ctx context.Context, args []string) []string

func (a *app) completing(list lister) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, begun string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(command.Context(), 3*time.Second)
		defer cancel()
		var words []string
		if a.connect() == nil {
			words = slices.DeleteFunc(list(ctx, args), func(word string) bool { return !strings.HasPrefix(word, begun) })
		}
		return words, cobra.ShellCompDirectiveNoFileComp
	}
}

// completeArguments goes by the names that a command's usage gives them.
func (a *app) completeArguments(wanted []string) cobra.CompletionFunc {
	return a.completing(func(ctx context.Context, args []string) []string {
		if len(args) >= len(wanted) {
			return nil
		}
		switch strings.Trim(wanted[len(args)], "[]") {
		case "DATABASE":
			return a.named("databases")(ctx, args)
		case "WORK":
			return append(a.named("databases")(ctx, args), a.named("operations")(ctx, args)...)
		case "INSTANCE":
			return a.instances(ctx, args)
		case "TARGETS":
			return []string{"passwords", "certificates", "ca"}
		}
		return nil
	})
}

func (a *app) named(resource string) lister {
	return func(ctx context.Context, _ []string) []string {
		return firstColumn(ctx, a.api.RESTClient().Get().Namespace(a.namespace).Resource(resource))
	}
}

func (a *app) namespaces(ctx context.Context, _ []string) []string {
	return firstColumn(ctx, a.host.CoreV1().RESTClient().Get().Resource("namespaces"))
}

func firstColumn(ctx context.Context, list *rest.Request) (words []string) {
	table, _ := serverTable(ctx, list)
	for _, row := range table.Rows {
		words = append(words, fmt.Sprint(row.Cells[0]))
	}
	return words
}

func (a *app) instances(ctx context.Context, args []string) (pods []string) {
	if len(args) == 0 {
		return nil
	}
	db, _ := a.database(ctx, withoutKind(args[0], "database", "db"))
	for _, member := range db.Status.Members {
		pods = append(pods, member.Name+"\t"+string(member.Role))
	}
	return pods
}
