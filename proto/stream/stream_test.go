package stream

import (
	"bytes"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/proto/pb"
)

func TestEachSendersMessagesArriveWholeAndInOrder(t *testing.T) {
	near, far := net.Pipe()
	out, in := New(near), New(far)
	defer in.Close()
	sizes := []int{0, 1, bufferSize - 20, bufferSize - 8, bufferSize, 3 * bufferSize, 7}
	var senders sync.WaitGroup
	for sender := range uint64(4) {
		senders.Go(func() {
			for _, size := range sizes {
				out.Send(&pb.Lookup{Dir: sender, Name: bytes.Repeat([]byte{byte(sender)}, size)})
			}
		})
	}
	var next [4]int
	for range 4 * len(sizes) {
		var got pb.Lookup
		require.NoError(t, in.Receive(&got))
		require.Equal(t, sizes[next[got.Dir]], bytes.Count(got.Name, []byte{byte(got.Dir)}))
		next[got.Dir]++
	}
	senders.Wait()
	require.False(t, in.Ready())
}

func TestAHugeMessageIsRefusedUnread(t *testing.T) {
	near, far := net.Pipe()
	defer near.Close()
	go func() { _, _ = near.Write([]byte{0xff, 0xff, 0xff, 0xff}) }()
	require.ErrorContains(t, New(far).Receive(new(pb.Lookup)), "over the limit")
}
