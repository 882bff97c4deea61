package scope_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/proto/pb"
)

// BenchmarkRestricted makes and removes a file five levels below a root: with the key,
// and with a credential for one user under two quotas. The two take turns, so that
// the noise is the same for both.
func BenchmarkRestricted(b *testing.B) {
	s := start(b, cluster.Config{})
	const path = "/a/b/c/d/e"
	s.mkdir("/free"+path, 0o777)
	s.mkdir("/team"+path, 0o777)
	_, keyFile := s.Credential(trust.Credential{Name: "team", Root: s.ino("/team"), User: alice})
	s.SetQuota(&pb.QuotaChange{Path: []byte("/team")})
	s.SetQuota(&pb.QuotaChange{Path: []byte("/team/a")})
	clients := []*client.Client{s.connect(client.Config{KeyFile: s.KeyFile, Root: "/free"}), s.connect(client.Config{KeyFile: keyFile})}
	for name, size := range map[string]int{"empty": 0, "4KiB": 4096} {
		b.Run(name, func(b *testing.B) {
			var times [2][]time.Duration
			for data := make([]byte, size); b.Loop(); {
				for i, c := range clients {
					began := time.Now()
					require.NoError(b, c.WriteFile(context.Background(), path+"/file", data, 0o644))
					require.NoError(b, c.Remove(context.Background(), path+"/file"))
					times[i] = append(times[i], time.Since(began))
				}
			}
			for i, unit := range []string{"median-ns-key", "median-ns-restricted"} {
				slices.Sort(times[i])
				b.ReportMetric(float64(times[i][len(times[i])/2]), unit)
			}
		})
	}
}
