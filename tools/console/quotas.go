package console

import (
	"context"
	"errors"
	"io"
	"net/url"

	"google.golang.org/grpc"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/proto/pb"
)

// maxQuotas bounds the quotas on the page.
const maxQuotas = 1000

type quota struct {
	place
	Bytes    uint64  `json:"bytes"`
	Files    uint64  `json:"files"`
	MaxBytes *uint64 `json:"max_bytes,omitempty"`
	MaxFiles *uint64 `json:"max_files,omitempty"`
	Counting bool    `json:"counting"`
}

type quotas struct {
	List []quota `json:"list"`
	// More says that the list is cut short.
	More bool `json:"more"`
}

func askQuotas(ctx context.Context, conn *grpc.ClientConn, _ url.Values) (any, error) {
	stream, err := pb.NewQuotasClient(conn).ListQuotas(ctx, &pb.ListQuotasRequest{})
	if err != nil {
		return nil, err
	}
	for all := (quotas{List: []quota{}}); ; {
		placed, err := stream.Recv()
		if all.More = err == nil && len(all.List) == maxQuotas; all.More || errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return nil, err
		}
		q := placed.GetQuota()
		all.List = append(all.List, quota{
			place: newPlace(string(placed.Path), string(placed.Path)), Counting: placed.Counting,
			Bytes: q.GetBytes(), Files: q.GetFiles(), MaxBytes: limit(q.GetMaxBytes()), MaxFiles: limit(q.GetMaxFiles()),
		})
	}
}

func limit(n uint64) *uint64 {
	if n == client.NoLimit {
		return nil
	}
	return &n
}
