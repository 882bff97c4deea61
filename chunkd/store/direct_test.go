package store

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestARefusedDirectReadIsNotRot(t *testing.T) {
	r := newRig(t, Config{})
	require.NoError(t, r.importBlock(1, 1, 1<<20, nil))
	refuseFirstRead := func(op Op, _ string) error {
		if op != OpRead {
			return nil
		}
		r.fault = nil
		return syscall.EINVAL
	}
	r.fault = refuseFirstRead
	require.NoError(t, r.Verify(1, unpaced))
	require.False(t, r.replica(1).Corrupt)

	overwrite(t, files(t, r.cfg)[0], 900<<10, []byte("rot"))
	r.fault = refuseFirstRead
	require.ErrorIs(t, r.Verify(1, unpaced), ErrCorrupt)
}
