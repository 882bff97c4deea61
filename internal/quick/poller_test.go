package quick

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPollerBacksOffAndRecovers(t *testing.T) {
	var p Poller
	polls := func(outcome func()) (n int) {
		for range 1000 {
			if p.due() {
				n++
				outcome()
			}
		}
		return n
	}
	require.Less(t, polls(p.missed), 50)
	require.Greater(t, polls(p.hit), 960)
}
