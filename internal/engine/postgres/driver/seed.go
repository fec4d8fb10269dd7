package driver

import (
	"context"

	"github.com/ballast-db/ballast/internal/engine"
	"github.com/ballast-db/ballast/internal/engine/postgres"
)

// locale sorts by code point, so an image with another C library cannot corrupt an index.
const locale = "C.UTF-8"

// Initialise implements engine.Driver.
func (d *Driver) Initialise(ctx context.Context, dir string, _ engine.Config) error {
	args := []string{
		"--pgdata", d.pgdata(dir), "--username", postgres.Superuser, "--auth", "reject",
		"--encoding", "UTF8", "--locale", locale, "--data-checksums", "--no-sync", "--no-instructions",
		// Without these, initdb starts trial servers that fail on a node with huge pages, and searches every time zone.
		"--set", "huge_pages=off", "--set", "timezone=UTC",
	}
	if d.series != "16" {
		args = append(args, "--locale-provider", "builtin", "--builtin-locale", locale)
	}
	_, err := d.tool(ctx, "initdb", args...)
	return err
}

// Copy implements engine.Driver. The member's slot holds the log from the copy until the replica streams.
func (d *Driver) Copy(ctx context.Context, dir string, config engine.Config) error {
	if _, err := d.writeFiles(config); err != nil {
		return err
	}
	// Under the member's own name, the copy's stream would count toward the quorum.
	_, err := d.tool(ctx, "pg_basebackup", "--pgdata", d.pgdata(dir), "--dbname", d.conninfo(config.Upstream, "ballast-copy"),
		"--slot", slotName(config.Self), "--wal-method", "stream", "--checkpoint", "fast", "--no-manifest", "--no-sync", "--no-password")
	return err
}
