package driver

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSkippedTimelinesCountOnlyOnceAPromotionFollows(t *testing.T) {
	dir := timelines(t.TempDir())
	require.NoError(t, dir.skipTo(4))
	require.FileExists(t, dir.path(3))
	require.NoError(t, dir.dropUnused())
	require.NoFileExists(t, dir.path(2))

	require.NoError(t, dir.skipTo(11))
	require.NoError(t, os.WriteFile(dir.path(11), []byte("1\t0/5000000\tno recovery target specified\n"), 0o600))
	require.NoError(t, dir.dropUnused())
	require.FileExists(t, dir.path(10))
	newest, err := dir.newest()
	require.NoError(t, err)
	require.EqualValues(t, 11, newest)

	unreached, err := dir.unreached("0/4FFFFFF")
	require.NoError(t, err)
	require.Equal(t, dir.path(11), unreached)
	unreached, err = dir.unreached("0/5000000")
	require.NoError(t, err)
	require.Empty(t, unreached)
}

func TestARewindWithAGapInItsLogIsAFailure(t *testing.T) {
	pgdata := t.TempDir()
	require.NoError(t, os.Mkdir(pgdata+"/pg_wal", 0o700))
	require.NoError(t, checkLogIsWhole(pgdata))
	require.NoError(t, os.WriteFile(pgdata+"/backup_label", []byte("START WAL LOCATION: 0/FF000028 (file 0000000100000000000000FF)\n"), 0o600))
	add := func(name string) { require.NoError(t, os.WriteFile(pgdata+"/pg_wal/"+name, nil, 0o600)) }
	add("0000000100000000000000FF")
	add("000000020000000100000001")
	require.ErrorContains(t, checkLogIsWhole(pgdata), "0000000100000000")
	add("000000020000000100000000")
	require.NoError(t, checkLogIsWhole(pgdata))

	// What is left of the old timeline past its fork neither makes a gap nor fills one.
	require.NoError(t, os.WriteFile(pgdata+"/pg_wal/00000002.history", []byte("1\t0/FF000100\tno recovery target specified\n"), 0o600))
	add("000000010000000100000003")
	require.NoError(t, checkLogIsWhole(pgdata))
	add("000000010000000100000002")
	add("000000020000000100000004")
	require.ErrorContains(t, checkLogIsWhole(pgdata), "0000000100000002")
}
