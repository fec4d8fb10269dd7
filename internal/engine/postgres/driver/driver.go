// Package driver runs PostgreSQL for the agent. It needs only PostgreSQL's own programs and a shell in the image.
package driver

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/ballast-db/ballast/internal/engine"
	"github.com/ballast-db/ballast/internal/process"
)

const pollInterval = 10 * time.Millisecond

// Driver implements engine.Driver.
type Driver struct {
	series    string
	paths     engine.Paths
	processes *process.Supervisor

	postmaster *process.Child
	conn       *pgx.Conn
	// config is what the postmaster enforces.
	config engine.Config
	// barrier is where the log ended when config.Rule came into force.
	barrier string
}

var _ engine.Driver = (*Driver)(nil)

// New returns a driver for one major version.
func New(series string, paths engine.Paths, processes *process.Supervisor) *Driver {
	return &Driver{series: series, paths: paths, processes: processes}
}

// pgdata is named after the major version, so that an upgrade can keep two side by side.
func (d *Driver) pgdata(dir string) string { return filepath.Join(dir, d.series) }

// program finds a tool beside the server, since Debian puts wrappers of the same names earlier on the PATH.
func program(name string) (string, error) {
	server, err := exec.LookPath("postgres")
	if err != nil {
		return "", errors.New("the image has no program postgres on its PATH; spec.image must name a PostgreSQL image")
	}
	server, err = filepath.EvalSymlinks(server)
	return filepath.Join(filepath.Dir(server), name), err
}

// environment drops the variables that would steer PostgreSQL's programs, such as the image's PGDATA.
func environment() []string {
	return append(slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "PG") || strings.HasPrefix(entry, "LANG") || strings.HasPrefix(entry, "LC_")
	}), "LANG="+locale)
}

func (d *Driver) tool(ctx context.Context, name string, args ...string) (string, error) {
	path, err := program(name)
	if err != nil {
		return "", err
	}
	return d.processes.Run(ctx, environment(), path, args...)
}

var versionLine = regexp.MustCompile(`\(PostgreSQL\) ((\d+)\S*)`)

// Version fails if the image holds another major version than the database's.
func (d *Driver) Version(ctx context.Context) (string, error) {
	output, err := d.tool(ctx, "postgres", "--version")
	if err != nil {
		return "", err
	}
	match := versionLine.FindStringSubmatch(output)
	if match == nil {
		return "", fmt.Errorf("postgres --version printed %q", output)
	}
	if match[2] != d.series {
		return "", fmt.Errorf("the image holds PostgreSQL %s, but spec.version says %s; make spec.image and spec.version agree", match[1], d.series)
	}
	return match[1], nil
}

func (d *Driver) start(standby bool) error {
	pgdata := d.pgdata(d.paths.Data)
	// The kubelet opens a volume to its group, which PostgreSQL refuses.
	if err := os.Chmod(pgdata, 0o700); err != nil { //nolint:gosec // It is a directory.
		return fmt.Errorf("the volume holds no data of PostgreSQL %s: %w", d.series, err)
	}
	// In a new container the old process id can be anybody's. The agent's lock on the volume does this file's job.
	for _, stale := range []string{filepath.Join(pgdata, "postmaster.pid"), d.socketLock()} {
		if err := os.Remove(stale); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if standby {
		if err := os.WriteFile(filepath.Join(pgdata, "standby.signal"), nil, 0o600); err != nil {
			return err
		}
	}
	server, err := program("postgres")
	if err != nil {
		return err
	}
	d.postmaster, err = d.processes.Start(os.Stderr, environment(), server, "-D", pgdata, "-c", "config_file="+d.file(configFile))
	return err
}

// Exited implements engine.Driver.
func (d *Driver) Exited() <-chan struct{} {
	if d.postmaster == nil {
		return nil
	}
	return d.postmaster.Done()
}

// Stop asks for a fast shutdown, which ends sessions, checkpoints, and sends the replicas the last of the log.
func (d *Driver) Stop(ctx context.Context) {
	d.disconnect()
	d.postmaster.Signal(syscall.SIGINT)
	select {
	case <-d.postmaster.Done():
	case <-ctx.Done():
		d.postmaster.Signal(syscall.SIGKILL)
		<-d.postmaster.Done()
	}
	// Backends outlive a killed postmaster, and would keep the next one from starting.
	for {
		if killed, _ := d.processes.KillOrphans(d.pgdata(d.paths.Data)); killed == 0 {
			break
		}
		time.Sleep(pollInterval)
	}
	d.postmaster, d.barrier = nil, ""
}

// poll repeats try until it succeeds, the postmaster ends or ctx is done.
func (d *Driver) poll(ctx context.Context, try func() error) error {
	for pause := pollInterval; ; pause = min(pause+pollInterval/2, 25*pollInterval) {
		err := try()
		if err == nil {
			return nil
		}
		select {
		case <-d.postmaster.Done():
			if err := d.postmaster.Wait(); err != nil {
				return fmt.Errorf("postgres %w; the pod's log says why", err)
			}
			return errors.New("postgres was shut down")
		case <-ctx.Done():
			return err
		case <-time.After(pause):
		}
	}
}
