package progress

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLine(t *testing.T) {
	const mib = 1 << 20
	require.Equal(t, "[=====               ]  25%  100 MiB of 400 MiB  2.0 MiB/s  2m31s left", line(100*mib, 400*mib, 2*mib, 78))
	require.Equal(t, "100 MiB  2.0 MiB/s", line(100*mib, 0, 2*mib, 78), "no total")
	require.Equal(t, " 25%  100 MiB of 400 MiB  0 B/s", line(100*mib, 400*mib, 0, 40), "stalled")
	for width := -1; width < 120; width++ {
		require.LessOrEqual(t, len(line(500*mib, 400*mib, 1, width)), max(width, 0))
	}
}
