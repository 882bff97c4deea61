package quick

import (
	"testing"
	"time"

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

func TestPollerBacksOffWhenItLosesItsCore(t *testing.T) {
	var p Poller
	polls := 0
	for range 100 {
		p.Poll(time.Minute, func() bool {
			polls++
			time.Sleep(timeSlice)
			return true
		})
	}
	require.Less(t, polls, 20)
}
