// Package postgres describes PostgreSQL.
package postgres

import (
	"net"
	"net/url"
	"strconv"

	"github.com/ballast-db/ballast/internal/engine"
	"github.com/ballast-db/ballast/internal/layout"
)

// What the description and the driver must agree on.
const (
	Name      = "postgres"
	Port      = 5432
	Superuser = "postgres"
)

// Description returns what the control plane knows of PostgreSQL.
func Description() *engine.Description {
	return &engine.Description{
		Name:        Name,
		DisplayName: "PostgreSQL",
		Aliases:     []string{"postgresql", "pg", "pgsql", "psql"},
		Series:      []string{"16", "17", "18"},
		Releases: []engine.Release{
			{Version: "16.14", Image: "docker.io/library/postgres:16.14"},
			{Version: "17.9", Image: "docker.io/library/postgres:17.9"},
			{Version: "17.10", Image: "docker.io/library/postgres:17.10"},
			{Version: "18.6", Image: "docker.io/library/postgres:18.6"},
		},
		Port:        Port,
		User:        Superuser,
		UID:         999,
		BindingType: "postgresql",
		Env:         map[string]string{"PGHOST": layout.Run},
		URI:         uri,
	}
}

func uri(host string, login engine.Login) string {
	return (&url.URL{
		Scheme:   "postgresql",
		User:     url.UserPassword(login.Username, login.Password),
		Host:     net.JoinHostPort(host, strconv.Itoa(Port)),
		Path:     "/" + login.Database,
		RawQuery: "sslmode=verify-full",
	}).String()
}
