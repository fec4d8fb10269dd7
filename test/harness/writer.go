package harness

import (
	"context"
	"fmt"
	"net"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sys/unix"
)

// Writer is a client of Service shop that writes without end, and notes every write that is acknowledged.
// It gives up on an attempt after 500 ms, and reconnects.
type Writer struct {
	t    *T
	name string
	stop func()

	mu    sync.Mutex
	acked []int
	times []time.Time
}

// Write starts a Writer, in a node's network if one is named, and returns once it has written.
func (t *T) Write(node string) *Writer {
	t.Helper()
	t.Connect(Primary).Do("CREATE TABLE IF NOT EXISTS writes (writer text, number int, PRIMARY KEY (writer, number))")
	ctx, cancel := context.WithCancel(t.Context())
	config, done := t.LoginFrom(node), make(chan struct{})
	w := &Writer{t: t, name: fmt.Sprint(node, time.Now().UnixNano()), stop: func() { cancel(); <-done }}
	go func() {
		defer close(done)
		w.run(ctx, config)
	}()
	t.Cleanup(w.stop)
	w.AwaitMore()
	return w
}

// LoginFrom is Login for a client that stands on a node, and so on its side of a partition.
func (t *T) LoginFrom(node string) *pgx.ConnConfig {
	t.Helper()
	config, address := t.Login(Primary), t.Field("service/shop", "{.spec.clusterIP}")
	config.LookupFunc = func(context.Context, string) ([]string, error) { return []string{address}, nil }
	if node == "" {
		return config
	}
	config.DialFunc = func(ctx context.Context, network, address string) (conn net.Conn, err error) {
		done := make(chan struct{})
		go func() {
			defer close(done)
			runtime.LockOSThread() // The thread ends with the goroutine, and the namespace with it.
			var namespace *os.File
			if namespace, err = os.Open("/run/netns/ballast-" + node); err != nil {
				return
			}
			defer namespace.Close()
			if err = unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err == nil {
				conn, err = (&net.Dialer{}).DialContext(ctx, network, address)
			}
		}()
		<-done
		return conn, err
	}
	return config
}

func (w *Writer) run(ctx context.Context, config *pgx.ConnConfig) {
	var conn *pgx.Conn
	for number := 0; ctx.Err() == nil; number++ {
		attempt, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
		var err error
		if conn == nil {
			conn, err = pgx.ConnectConfig(attempt, config)
		}
		if err == nil {
			_, err = conn.Exec(attempt, "INSERT INTO writes VALUES ($1, $2)", w.name, number)
		}
		if err == nil {
			w.mu.Lock()
			w.acked, w.times = append(w.acked, number), append(w.times, time.Now())
			w.mu.Unlock()
		}
		if conn != nil && (err != nil || ctx.Err() != nil) {
			_ = conn.Close(attempt)
			conn = nil
		}
		cancel()
		time.Sleep(10 * time.Millisecond)
	}
}

func (w *Writer) snapshot() ([]int, []time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.acked), slices.Clone(w.times)
}

// Since returns how many writes have been acknowledged since a time.
func (w *Writer) Since(since time.Time) int {
	_, times := w.snapshot()
	return len(slices.DeleteFunc(times, func(at time.Time) bool { return at.Before(since) }))
}

// AwaitMore waits until some more writes have been acknowledged.
func (w *Writer) AwaitMore() {
	w.t.Helper()
	now := time.Now()
	w.t.Eventually("writes are acknowledged", func() error { return Same("enough", w.Since(now) >= 10, true) })
}

// Pause returns the longest gap between two acknowledged writes that ended after a time, and when it ended.
func (w *Writer) Pause(since time.Time) (longest time.Duration, end time.Time) {
	_, times := w.snapshot()
	for i := 1; i < len(times); i++ {
		if gap := times[i].Sub(times[i-1]); times[i].After(since) && gap > longest {
			longest, end = gap, times[i]
		}
	}
	return longest, end
}

// Stop stops writing.
func (w *Writer) Stop() { w.stop() }

// Check ends the test if the primary lacks a write that was acknowledged.
func (w *Writer) Check() {
	w.t.Helper()
	acked, _ := w.snapshot()
	w.t.Eventually("the writes can be counted", func() error {
		ctx, cancel := context.WithTimeout(w.t.Context(), 10*time.Second)
		defer cancel()
		conn, err := pgx.ConnectConfig(ctx, w.t.Login(Primary))
		if err != nil {
			return err
		}
		defer conn.Close(ctx)
		var lost int
		err = conn.QueryRow(ctx, "SELECT count(*) FROM (SELECT unnest($2::int[]) EXCEPT SELECT number FROM writes WHERE writer = $1) AS lost", w.name, acked).Scan(&lost)
		if lost > 0 {
			w.t.Fatalf("%d of %d acknowledged writes are lost", lost, len(acked))
		}
		return err
	})
}

// Finish waits until writes work and the database is ready, stops the writers, and checks that nothing was lost
// and that all members hold the same rows.
func (t *T) Finish(writers ...*Writer) {
	t.Helper()
	for _, w := range writers {
		w.AwaitMore()
	}
	t.AwaitReady()
	for _, w := range writers {
		w.Stop()
		w.Check()
	}
	t.Eventually("all members hold the same rows", func() error {
		var digests []string
		for _, member := range t.Database().Status.Members {
			digest, err := t.Try("", "exec", member.Name, "--", "psql", "-tA", "-d", "app", "-c",
				"SELECT count(*), md5(string_agg(writer || number, ',' ORDER BY writer, number)) FROM writes")
			if err != nil {
				return err
			}
			digests = append(digests, digest)
		}
		return Same(fmt.Sprint("kinds of ", digests), len(slices.Compact(slices.Clone(digests))), 1)
	})
}
