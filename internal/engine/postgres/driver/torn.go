package driver

import (
	"context"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/ballast-db/ballast/internal/engine/postgres"
	"github.com/ballast-db/ballast/internal/topology"
)

// A primary that dies in the middle of a record leaves a part of it in the members' logs. If that part runs to the end
// of a segment, recovery asks the next primary for the segment after it, which may never be written. If it is, the member
// acknowledges it without having the one before. pg_rewind sees nothing to undo, so Ballast erases the record's length.

// Each page of the log has a header with its address, and a segment's first has a longer one.
const pageBytes, pageHeader, firstPageHeader, addressInHeader = 8192, 24, 40, 8

// dropTornEnd is for a standby that has been detached, and so knows where its log ends.
func (d *Driver) dropTornEnd(ctx context.Context) (bool, error) {
	// Only a server that has never had a receiver lacks the second, and it has replayed all that it can.
	log, err := rows[struct{ Replayed, Received uint64 }](ctx, d, "SELECT (pg_last_wal_replay_lsn() - '0/0')::bigint, coalesce(pg_last_wal_receive_lsn() - '0/0', 0)::bigint")
	if err != nil {
		return false, err
	}
	start, received := log[0].Replayed, log[0].Received
	if received != 0 && received/segmentBytes <= start/segmentBytes {
		return false, nil
	}
	paths, err := filepath.Glob(filepath.Join(string(d.timelines()), "????????"+segmentAt(1, start)[8:]))
	if len(paths) == 0 {
		return false, err
	}
	return dropTorn(paths[len(paths)-1], start, max(start, received), func() { d.Stop(ctx) })
}

// dropTornFork is for a standby that missed the election, and has learnt where the primary's history leaves its own.
func (d *Driver) dropTornFork(ctx context.Context, replayed topology.Position) error {
	history, err := os.ReadFile(d.timelines().path(d.config.Epoch))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	forks, failure := parseHistory(string(history))
	start, invalid := postgres.ParseLSN(replayed)
	if err := errors.Join(err, failure, invalid); err != nil {
		return err
	}
	for _, fork := range forks {
		if at, _ := postgres.ParseLSN(fork.Position); at != start {
			continue
		}
		if dropped, err := dropTorn(filepath.Join(string(d.timelines()), segmentAt(fork.Epoch, start)), start, start, func() { d.Stop(ctx) }); err != nil {
			return err
		} else if dropped {
			return errors.New("it starts again, without a record that the last primary did not finish")
		}
	}
	return nil
}

func segmentAt(timeline int64, position uint64) string {
	return segmentName(timeline, nil, int64(position/segmentBytes)) //nolint:gosec // It has 40 bits.
}

// dropTorn erases the length of the record at start, after calling stop, if the record is sure to reach past end and
// the segment at path has been written up to its last page.
func dropTorn(path string, start, end uint64, stop func()) (bool, error) {
	segment, err := os.OpenFile(path, os.O_RDWR, 0) //nolint:gosec // It is in the data directory.
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer func() { _ = segment.Close() }()
	offset := int64(start % segmentBytes)
	if offset == 0 {
		offset = firstPageHeader
	} else if offset%pageBytes == 0 {
		offset += pageHeader
	}
	const lastPage = segmentBytes - pageBytes
	var length [4]byte
	var address [8]byte
	_, err = segment.ReadAt(length[:], offset)
	if _, failure := segment.ReadAt(address[:], lastPage+addressInHeader); err != nil || failure != nil {
		return false, errors.Join(err, failure)
	}
	// A recycled segment has older addresses.
	if binary.NativeEndian.Uint64(address[:]) != start-start%segmentBytes+lastPage || start+uint64(binary.NativeEndian.Uint32(length[:])) <= end {
		return false, nil
	}
	stop()
	_, err = segment.WriteAt(make([]byte, len(length)), offset)
	return true, errors.Join(err, segment.Sync())
}
