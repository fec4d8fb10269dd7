package driver

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/jackc/pgx/v5"

	"github.com/ballast-db/ballast/internal/engine"
	"github.com/ballast-db/ballast/internal/topology"
)

// Run implements engine.Driver.
func (d *Driver) Run(ctx context.Context, config engine.Config) error {
	digest, err := d.writeFiles(config)
	if err != nil {
		return err
	}
	if d.postmaster == nil {
		if err := d.start(config.Upstream != nil); err != nil {
			return err
		}
	}
	if err := d.poll(ctx, func() error { return d.load(ctx, digest) }); err != nil {
		return err
	}
	if config.Upstream == nil {
		if err := d.lead(ctx, config); err != nil {
			return err
		}
	}
	d.config = config
	return nil
}

// load succeeds once the server has read the files with this digest, and asks it to otherwise.
func (d *Driver) load(ctx context.Context, digest string) error {
	loaded, err := value[string](ctx, d, "SELECT current_setting($1)", digestSetting)
	if err != nil || loaded == digest {
		return err
	}
	d.postmaster.Signal(syscall.SIGHUP)
	return errors.New("PostgreSQL has not read its new configuration; the pod's log says why")
}

func (d *Driver) lead(ctx context.Context, config engine.Config) error {
	if err := d.enforce(ctx, config.Rule); err != nil {
		return err
	}
	if err := d.ensureRole(ctx, engine.ReplicationUser, "LOGIN REPLICATION"); err != nil {
		return err
	}
	return d.keepSlots(ctx, each(config.Followers, slotName))
}

// enforce returns once only the rule's members can release a commit, and notes where the log then ends.
func (d *Driver) enforce(ctx context.Context, rule *topology.Rule) error {
	inForce, err := value[string](ctx, d, "SHOW synchronous_standby_names")
	if err != nil {
		return err
	}
	if inForce != standbyNames(rule) {
		return errors.New("ALTER SYSTEM overrides synchronous_standby_names, which Ballast must control; run ALTER SYSTEM RESET on it")
	}
	if rule == nil || d.barrier != "" && rule.Equal(d.config.Rule) {
		return nil
	}
	// Each sender reads the configuration in its own time, and counts until it has.
	err = d.poll(ctx, func() error {
		counted, err := value[bool](ctx, d,
			"SELECT EXISTS (SELECT FROM pg_stat_replication WHERE sync_priority > 0 AND application_name <> ALL ($1))",
			each(rule.Members, standbyName))
		if counted {
			return errors.New("a replica outside the rule still counts toward the quorum")
		}
		return err
	})
	if err != nil {
		return err
	}
	d.barrier, err = value[string](ctx, d, "SELECT pg_current_wal_flush_lsn()::text")
	return err
}

// keepSlots leaves exactly the wanted slots of Ballast's, and makes those anew whose log has been given up.
// One that is in use is left for the next time.
func (d *Driver) keepSlots(ctx context.Context, wanted []string) error {
	err := d.exec(ctx, `SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots
		WHERE slot_type = 'physical' AND starts_with(slot_name, $1) AND NOT active
		AND (slot_name <> ALL ($2::text[]) OR wal_status = 'lost')`, slotPrefix, wanted)
	if err != nil {
		return fmt.Errorf("dropping replication slots: %w", err)
	}
	err = d.exec(ctx, `SELECT pg_create_physical_replication_slot(name, true) FROM unnest($1::text[]) AS name
		WHERE name NOT IN (SELECT slot_name FROM pg_replication_slots)`, wanted)
	if err != nil {
		return fmt.Errorf("creating replication slots: %w", err)
	}
	return nil
}

// Observe implements engine.Driver.
func (d *Driver) Observe(ctx context.Context) (engine.Observation, error) {
	if d.config.Upstream != nil {
		following, err := value[bool](ctx, d, "SELECT EXISTS (SELECT FROM pg_stat_wal_receiver WHERE status = 'streaming')")
		return engine.Observation{Following: following}, err
	}
	if err := d.keepSlots(ctx, each(d.config.Followers, slotName)); err != nil {
		return engine.Observation{}, err
	}
	conn, err := d.session(ctx)
	if err != nil {
		return engine.Observation{}, err
	}
	rows, _ := conn.Query(ctx, `SELECT application_name, (pg_current_wal_lsn() - replay_lsn)::bigint,
		coalesce(flush_lsn >= nullif($1::text, '')::pg_lsn, false)
		FROM pg_stat_replication WHERE state = 'streaming' AND replay_lsn IS NOT NULL AND usename = $2`, d.barrier, engine.ReplicationUser)
	var (
		name           string
		lag            int64
		holds          bool
		lags, holdings = map[string]int64{}, map[string]bool{}
	)
	_, err = pgx.ForEachRow(rows, []any{&name, &lag, &holds}, func() error {
		lags[name], holdings[name] = lag, holds
		return nil
	})
	if err != nil {
		return engine.Observation{}, err
	}
	seen := engine.Observation{Followers: map[string]int64{}}
	for _, member := range d.config.Followers {
		if lag, ok := lags[standbyName(member)]; ok {
			seen.Followers[member.Key()] = lag
		}
	}
	if rule := d.config.Rule; rule != nil {
		holders := 0
		for _, member := range rule.Members {
			if holdings[standbyName(member)] {
				holders++
			}
		}
		seen.Settled = holders >= rule.Quorum
	}
	return seen, nil
}
