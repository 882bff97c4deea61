package namespace

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/proto/pb"
)

func (f *fixture) list(after uint64) (places []string) {
	f.must(func(t *Tx) error {
		_, err := t.List(&pb.List{Dir: posix.RootIno, After: after})
		for _, e := range t.Entries {
			places = append(places, fmt.Sprint(string(e.Name), " at ", e.Cookie))
		}
		return err
	})
	return places
}

func TestChurnLeavesFewDeletedKeysInAListingAndMovesNoEntry(t *testing.T) {
	f, random := newFixture(t), rand.New(rand.NewPCG(1, 1))
	var cookies []int
	for cookie := 1; cookie < 2000; cookie++ {
		f.create(fmt.Sprint(cookie))
		if cookies = append(cookies, cookie); len(cookies) <= 20 {
			continue
		}
		i := 1 + random.IntN(len(cookies)-1) // The oldest stays.
		f.must(func(t *Tx) error { return t.Remove(&pb.Remove{Dir: posix.RootIno, Name: fmt.Append(nil, cookies[i])}) })
		cookies = slices.Delete(cookies, i, i+1)

		var want []string
		for _, cookie := range cookies {
			want = append(want, fmt.Sprint(cookie, " at ", cookie))
		}
		require.Equal(t, want, f.list(0))
		require.Equal(t, want[6:], f.list(uint64(cookies[5])))
		require.LessOrEqual(t, f.inode(posix.RootIno).DeadKeys, uint64(toleratedDeadKeys+deadKeysPerEntry*len(cookies)))
	}
	require.NotZero(t, f.inode(posix.RootIno).Generation)
}

func TestAListingBringsItsOwnInodesHoweverTheyAreSpread(t *testing.T) {
	for _, spread := range []int{1, maxGap, 2 * maxGap} {
		f, random := newFixture(t), rand.New(rand.NewPCG(2, 2))
		want := []uint64{posix.RootIno}
		for i := range 200 {
			want = append(want, f.create(fmt.Sprint(i)))
			for range random.IntN(spread) { // These stay, without a name.
				f.create("other")
				f.must(func(t *Tx) error { return t.Remove(&pb.Remove{Dir: posix.RootIno, Name: []byte("other")}) })
			}
		}
		var got []uint64
		f.must(func(t *Tx) error {
			return t.Link(&pb.Link{Ino: want[50], Dir: posix.RootIno, Name: []byte("again")}, false)
		})
		f.must(func(t *Tx) error {
			_, err := t.List(&pb.List{Dir: posix.RootIno})
			for _, use := range t.Used {
				got = append(got, use.Inode.Ino)
			}
			return err
		})
		require.Equal(t, want, got)
	}
}
