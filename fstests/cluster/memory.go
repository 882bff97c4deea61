package cluster

import (
	"io"
	"net/http"
	"regexp"
	"strconv"

	"github.com/stretchr/testify/require"
)

var heapAlloc = regexp.MustCompile(`(?m)^# HeapAlloc = (\d+)`)

// LiveHeap returns the bytes that a garbage collection leaves.
func (p *Process) LiveHeap() int {
	t := p.cluster.t
	t.Helper()
	response, err := http.Get("http://" + p.HTTP + "/debug/pprof/heap?gc=1&debug=1")
	require.NoError(t, err)
	defer response.Body.Close()
	profile, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	match := heapAlloc.FindSubmatch(profile)
	require.NotNil(t, match, "%.200s", profile)
	bytes, err := strconv.Atoi(string(match[1]))
	require.NoError(t, err)
	return bytes
}
