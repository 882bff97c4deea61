package reserve

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestReserveIsSpentAndTakenBack(t *testing.T) {
	const size = 1 << 20
	path := filepath.Join(t.TempDir(), "reserve")
	for _, step := range []struct {
		free  int64
		spent bool
	}{{size, true}, {2 * size, false}, {size / 2, false}, {size/2 - 1, true}, {2*size - 1, true}, {2 * size, false}} {
		// Each step is also a restart.
		r, err := New(path, size, func(string) (int64, error) { return step.free, nil })
		require.NoError(t, err)
		require.Equal(t, step.spent, r.Spent(), step)
		info, err := os.Stat(path)
		if step.spent {
			require.ErrorIs(t, err, os.ErrNotExist)
		} else {
			require.NoError(t, err)
			require.GreaterOrEqual(t, info.Sys().(*syscall.Stat_t).Blocks*512, int64(size))
		}
	}
}
