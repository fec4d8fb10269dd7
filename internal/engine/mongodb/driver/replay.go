package driver

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/ballast-db/ballast/internal/engine/mongodb"
	"github.com/ballast-db/ballast/internal/topology"
)

// replay applies the log in batches, since the tool reads only a file. A piece is on disk whole before any of it is
// applied, because its download may begin again. No transaction spans two pieces.
func (s *scratch) replay(ctx context.Context) error {
	const batchBytes = 64 << 20
	dir := filepath.Join(s.dir, "replay")
	if err := os.MkdirAll(filepath.Join(dir, "part"), 0o700); err != nil {
		return err
	}
	file, err := os.Create(filepath.Join(dir, "batch")) //nolint:gosec // The path is the agent's own.
	if err != nil {
		return err
	}
	defer file.Close()
	var (
		size int64
		done bool
	)
	apply := func() error {
		batch := io.NewSectionReader(file, 0, size)
		size = 0
		return s.apply(ctx, bufio.NewReaderSize(batch, 1<<20), filepath.Join(dir, "part"))
	}
	for _, run := range s.Plan.Log {
		for piece := run.First; piece < run.Next && !done && err == nil; piece++ {
			var kept int64
			err = s.ReadPiece(ctx, piece, func(stream io.Reader) (err error) {
				if err = file.Truncate(size); err == nil {
					kept, done, err = sift(stream, io.NewOffsetWriter(file, size), s.Backup.Position, s.Time)
				}
				return err
			})
			if size += kept; err == nil && size > batchBytes {
				err = apply()
			}
		}
	}
	if err == nil && !done && s.End == "" {
		err = errors.New("the archived log ends before " + s.Time.UTC().Format(time.RFC3339))
	}
	if err == nil {
		err = apply()
	}
	return errors.Join(err, os.RemoveAll(dir))
}

// sift copies the entries after a position and, if a time is given, up to the first that is later than that.
func sift(piece io.Reader, to io.Writer, after topology.Position, through time.Time) (kept int64, done bool, err error) {
	var from bson.Timestamp
	from.T, from.I = mongodb.Timestamp(after)
	reader, writer := bufio.NewReaderSize(piece, 1<<20), bufio.NewWriterSize(to, 1<<20)
	for {
		if _, err := reader.Peek(1); errors.Is(err, io.EOF) {
			return kept, done, writer.Flush()
		}
		var one entry
		doc, err := bson.ReadDocument(reader)
		if err := cmp.Or(err, bson.Unmarshal(doc, &one)); err != nil {
			return 0, false, err
		}
		// The entry's time is cut to a millisecond.
		if done = done || !through.IsZero() && !one.Wall.Before(through); !done && one.At.After(from) {
			kept += int64(len(doc))
			_, _ = writer.Write(doc) // Flush reports it.
		}
	}
}

// apply gives the tool a batch in parts, through dir, and runs the commands between those itself.
func (s *scratch) apply(ctx context.Context, batch *bufio.Reader, dir string) error {
	tool, err := s.restorer("--dir", dir)
	if err != nil {
		return err
	}
	client, err := s.connect()
	if err != nil {
		return err
	}
	defer client.close()
	for {
		file, err := os.Create(filepath.Join(dir, "oplog.bson")) //nolint:gosec // The path is the agent's own.
		if err != nil {
			return err
		}
		entries, next, err := takePart(batch, file)
		if err = errors.Join(err, file.Close()); err == nil && entries > 0 {
			_, err = s.Processes.Run(ctx, tool)
		}
		if err != nil || next == nil {
			return err
		}
		if err := client.client.Database(next.database).RunCommand(ctx, next.body).Err(); err != nil {
			return fmt.Errorf("replaying %s: %w", next.body[0].Key, err)
		}
	}
}

// takePart copies entries up to the first that is not for the tool, and returns that one's command.
func takePart(batch *bufio.Reader, to io.Writer) (entries int, next *command, err error) {
	writer := bufio.NewWriterSize(to, 1<<20)
	for ; ; entries++ {
		if _, err := batch.Peek(1); errors.Is(err, io.EOF) {
			return entries, nil, writer.Flush()
		}
		doc, err := bson.ReadDocument(batch)
		if err == nil {
			next, err = commandOf(doc)
		}
		if err != nil || next != nil {
			return entries, next, cmp.Or(err, writer.Flush())
		}
		_, _ = writer.Write(doc) // Flush reports it.
	}
}

type command struct {
	database string
	body     bson.D
}

// commandOf returns nil for an entry that the tool replays faithfully. That builds indexes only as it ends, by their
// collections' first names, and drops or changes none that it has not built itself.
func commandOf(entry bson.Raw) (*command, error) {
	if kind, _ := entry.Lookup("op").StringValueOK(); kind != "c" {
		return nil, nil
	}
	var (
		c     command
		ns, _ = entry.Lookup("ns").StringValueOK()
		has   = func(field string) bool { return !entry.Lookup("o", field).IsZero() }
	)
	switch c.database, _, _ = strings.Cut(ns, "."); {
	case has("dropIndexes"), has("collMod") && has("index"):
		return &c, entry.Lookup("o").Unmarshal(&c.body)
	case has("renameCollection"):
		// The entry names the collection that it replaces by an id, which a restored one does not have.
		return &command{"admin", document("renameCollection", entry.Lookup("o", "renameCollection"), "to", entry.Lookup("o", "to"), "dropTarget", true)}, nil
	}
	return nil, nil
}
