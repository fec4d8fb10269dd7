// Package tuner sizes MySQL and MariaDB, and keeps them on the users' parameters.
package tuner

import (
	"time"

	"github.com/ballast-db/ballast/internal/engine"
	"github.com/ballast-db/ballast/internal/engine/mysql"
	"github.com/ballast-db/ballast/internal/engine/setting"
)

// Tuner gives one member's server the set that its Keeper has chosen. It is for one goroutine.
type Tuner struct {
	keeper    setting.Keeper
	flavor    mysql.Flavor
	container engine.Container
	table     mysql.Table
	running
}

// running is what is known of one process of the server.
type running struct {
	// given holds the dynamic settings that it may have been given, the defaults included.
	given engine.Parameters
	// shown is how it printed its variables once it had taken them. It is nil until then.
	shown  engine.Parameters
	looked time.Time
	// reverted says what has been put right, until that has been reported.
	reverted []string
}

// New returns a Tuner, on which Use must be called first.
func New(flavor mysql.Flavor, container engine.Container) *Tuner {
	return &Tuner{flavor: flavor, container: container, keeper: setting.Keeper{Container: container}}
}

// Use picks the series of the next start.
func (t *Tuner) Use(series string) {
	t.table = t.flavor.Settings(series)
	t.keeper.Use(t.table)
}

// Defaults returns the lines of an option file that size a server, with no user's parameter.
func (t *Tuner) Defaults(storageBytes int64) string { return t.render(t.defaults(storageBytes)) }

// Options returns the lines of an option file for a start on the member's data, which must follow.
func (t *Tuner) Options(config engine.Config) string {
	t.keeper.Start(config.Parameters)
	all := t.all(config.StorageBytes)
	t.running = running{given: t.dynamic(all)}
	return t.render(all)
}

// BackOut is as in setting.Keeper.
func (t *Tuner) BackOut(cause error, killed bool) bool { return t.keeper.BackOut(cause, killed) }
