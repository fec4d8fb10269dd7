package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ballast-db/ballast/internal/engine"
	"github.com/ballast-db/ballast/internal/layout"
	"github.com/ballast-db/ballast/internal/protocol"
	"github.com/ballast-db/ballast/internal/topology"
)

const (
	// The engine is watched closely for a while after each change, since the controller is then waiting on it.
	closePoll, closeWatch = 25 * time.Millisecond, 3 * time.Second
	restPoll              = 500 * time.Millisecond

	firstRetry, lastRetry = 100 * time.Millisecond, 5 * time.Second
	// engineTimeout bounds each call to a running engine, so that newer orders are never held up for long.
	engineTimeout = 10 * time.Second
)

// loop is the state of the one goroutine that drives the engine.
type loop struct {
	*Agent
	// enforced are the orders that the running engine enforces.
	enforced *orders
	granted  []engine.Login
	stirred  time.Time
}

// Run does the member's duty until ctx is done, and then stops the engine.
func (a *Agent) Run(ctx context.Context) {
	l := &loop{Agent: a}
	for retry := firstRetry; ctx.Err() == nil; {
		pause := restPoll
		if err := l.step(ctx); err != nil && ctx.Err() == nil {
			a.publish(func(r *protocol.Report) { r.Problem = err.Error() })
			pause, retry = retry, min(2*retry, lastRetry)
		} else if retry = firstRetry; time.Since(l.stirred) < closeWatch {
			pause = closePoll
		}
		select {
		case <-a.driver.Exited():
			l.stop(ctx)
		case <-a.wake:
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
	l.stop(ctx)
}

func (l *loop) step(ctx context.Context) error {
	if err := l.inspect(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	l.mu.Lock()
	orders, data := l.orders, l.volume.state.Data
	l.interrupt = cancel
	l.mu.Unlock()

	duty, why := topology.Wait, "waiting for the controller"
	if orders != nil {
		duty, why = topology.DutyOf(orders.record.Topology, orders.Member, data)
	}
	l.publish(func(r *protocol.Report) {
		if r.Duty != duty {
			r.Duty, r.Problem = duty, ""
		}
	})
	switch duty {
	case topology.Initialise:
		return l.fill(ctx, orders, topology.Led, l.driver.Initialise)
	case topology.Copy:
		if orders.PrimaryServes {
			return l.fill(ctx, orders, topology.Copied, l.driver.Copy)
		}
		return nil
	case topology.Lead, topology.Follow:
		return l.serve(ctx, orders, duty)
	default:
		l.stop(ctx)
		l.publish(func(r *protocol.Report) { r.Problem = why })
		return nil
	}
}

// inspect finds out what the volume holds, unless an engine is running on it.
func (l *loop) inspect(ctx context.Context) error {
	if l.driver.Exited() != nil {
		return nil
	}
	report, _ := l.Report()
	var err error
	if report.Version == "" {
		report.Version, err = l.driver.Version(ctx)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil {
		err = l.readVolume()
	}
	l.publishLocked(func(r *protocol.Report) {
		r.Version = report.Version
		switch {
		case errors.Is(err, errVolumeBusy):
		case err != nil:
			r.Data, r.Problem = topology.Unusable, err.Error()
		default:
			r.Volume, r.Data = l.volume.state.Volume, l.volume.state.Data
			l.describeOrders(r)
		}
	})
	return err
}

func (l *loop) readVolume() (err error) {
	if l.volume == nil {
		l.volume, err = openVolume(l.root)
	} else {
		err = l.volume.reconcile()
	}
	if err != nil {
		return err
	}
	if stored := l.volume.state.Assignment; stored == nil {
		l.orders = nil
	} else if l.orders == nil {
		l.orders, err = readOrders(*stored)
	}
	return err
}

func (l *loop) fill(ctx context.Context, orders *orders, data topology.Data, with func(context.Context, string, engine.Config) error) error {
	if err := l.volume.stage(func(dir string) error { return with(ctx, dir, orders.config()) }); err != nil {
		return err
	}
	l.mu.Lock()
	err := ctx.Err()
	if err == nil {
		err = l.volume.commit(data)
	}
	l.mu.Unlock()
	if err != nil {
		return err
	}
	return l.step(ctx)
}

func (l *loop) serve(ctx context.Context, orders *orders, duty topology.Duty) error {
	ctx, cancel := context.WithTimeout(ctx, engineTimeout)
	defer cancel()
	if l.enforced != orders {
		if err := l.driver.Run(ctx, orders.config()); err != nil {
			return l.lost(ctx, err)
		}
		l.enforced, l.stirred = orders, time.Now()
	}
	var problem error
	if duty == topology.Lead && len(orders.Logins) > 0 && !slices.Equal(l.granted, orders.Logins) {
		if problem = l.driver.Grant(ctx, orders.Logins); problem == nil {
			l.granted = orders.Logins
		}
	}
	seen, err := l.driver.Observe(ctx)
	if err != nil {
		return l.lost(ctx, err)
	}
	followers := map[string]protocol.Lag{}
	for key, bytes := range seen.Followers {
		followers[key] = protocol.LagOf(bytes)
	}
	l.publish(func(r *protocol.Report) {
		r.Enforced, r.Serving = orders.record.Revision, true
		r.Following, r.Followers, r.Settled = seen.Following, followers, seen.Settled
		if problem == nil {
			r.Problem = ""
		}
	})
	return problem
}

// lost handles a failed call to the engine. One that only ran out of time leaves the member in service,
// since a busy engine is not a dead one.
func (l *loop) lost(ctx context.Context, err error) error {
	l.enforced = nil
	if ctx.Err() != nil {
		return fmt.Errorf("the engine is slow to answer: %w", err)
	}
	l.publish(outOfService)
	select {
	case <-l.driver.Exited():
		// Clearing up now keeps a start that fails at once from being retried without a pause.
		l.stop(ctx)
	default:
	}
	return err
}

func (l *loop) stop(ctx context.Context) {
	if l.driver.Exited() == nil {
		return
	}
	l.publish(outOfService)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), layout.StopSeconds*time.Second)
	defer cancel()
	l.driver.Stop(ctx)
	l.enforced, l.granted = nil, nil
}

func outOfService(r *protocol.Report) {
	r.Enforced, r.Serving, r.Following, r.Followers, r.Settled = 0, false, false, nil, false
}

func (o *orders) config() engine.Config {
	state := o.record.Topology
	config := engine.Config{Settings: *o.Settings, Self: o.Member}
	if o.Member == state.Primary {
		config.Rule, config.Followers = state.Rule(), state.Replicas()
	} else {
		config.Upstream = &engine.Upstream{Member: state.Primary, Host: state.Primary.Pod + "." + o.Domain, IP: o.PrimaryIP}
	}
	return config
}
