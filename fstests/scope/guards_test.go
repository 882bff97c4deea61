package scope_test

import (
	"math"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/proto/pb"
)

const regular = syscall.S_IFREG | 0o644

var (
	alice     = &trust.User{UID: 7001, GID: 7001}
	exclusive = &pb.Lock{Type: pb.Lock_EXCLUSIVE, End: 100}
	shared    = &pb.Lock{Type: pb.Lock_SHARED, End: 100}
)

// guarded is a credential for a directory of its own, and a session that has it.
type guarded struct {
	*site
	*bare
	key *trust.Key
	dir string
	top uint64
}

func TestGuards(t *testing.T) {
	t.Parallel()
	s := start(t, cluster.Config{})
	for name, test := range map[string]struct {
		trust.Credential
		run func(*testing.T, guarded)
	}{
		"outside":   {run: nothingOutsideIsReached},
		"moves":     {run: reachFollowsMovesAndLinks},
		"snapshots": {trust.Credential{User: alice}, snapshotsShowOnlyWhatWasInReach},
		"claims":    {run: claimsAreChecked},
		"privilege": {run: nothingPrivilegedIsStored},
		"malformed": {run: malformedRequestsHarmNothing},
		"read-only": {trust.Credential{ReadOnly: true}, readOnlyChangesNothing},
		"modes":     {trust.Credential{User: alice}, modesBindTheUser},
		"secrets":   {trust.Credential{User: alice}, unreadableBytesStayHidden},
		"commits":   {trust.Credential{User: alice}, commitsAreChecked},
	} {
		g := guarded{site: s, dir: "/" + name, top: s.mkdir("/"+name, 0o777)}
		test.Name, test.Root = name, g.top
		g.key, _ = s.Credential(test.Credential)
		t.Run(name, func(t *testing.T) {
			g.bare = s.open(t, g.key, &pb.Hello{})
			test.run(t, g)
		})
	}
	require.Zero(t, s.Dfs("fsck").Code)
}

// changesTo lists every way to change a file or directory, given a pair that is in reach.
func changesTo(file, dir, ownFile, ownDir uint64) []proto.Message {
	name := []byte("file")
	return []proto.Message{
		&pb.Acquire{Ino: file, Write: true},
		&pb.Create{Dir: dir, Name: []byte("new"), Mode: regular},
		&pb.Create{Dir: dir, Mode: regular, Open: true},
		&pb.Commit{Ino: file},
		&pb.Remove{Dir: dir, Name: name},
		&pb.Rename{FromDir: dir, FromName: name, ToDir: ownDir, ToName: []byte("new")},
		&pb.Rename{FromDir: ownDir, FromName: []byte("own"), ToDir: dir, ToName: name},
		&pb.Link{Ino: ownFile, Dir: dir, Name: []byte("new")},
		&pb.SetAttr{Ino: file, Size: new(uint64), Open: true},
		&pb.Fallocate{Ino: file, Length: 9, Mode: unix.FALLOC_FL_ZERO_RANGE},
		&pb.Clone{From: ownFile, To: file, Length: 9},
		&pb.SetXattr{Ino: file, Name: []byte("user.a")},
		&pb.SetLock{Ino: file, Lock: exclusive},
	}
}

func (g guarded) makeOwn() uint64 {
	return g.do(&pb.Create{Dir: g.top, Name: []byte("own"), Mode: regular, Open: true}).Ino
}

func nothingOutsideIsReached(t *testing.T, g guarded) {
	dir, file, own := g.mkdir("/other", 0o777), g.put("/other/file", 0o666), g.makeOwn()
	g.refuse(syscall.ESTALE, changesTo(file, dir, own, g.top)...)
	for _, ino := range []uint64{file, dir, posix.RootIno, 0, math.MaxInt32, posix.SnapshotsDir(posix.RootIno), posix.Shadow(file)} {
		g.refuse(syscall.ESTALE,
			&pb.Lookup{Dir: ino, Name: []byte("file")}, &pb.List{Dir: ino}, &pb.Acquire{Ino: ino, Pin: true}, &pb.MapExtents{Ino: ino},
			&pb.GetXattrs{Ino: ino}, &pb.Sync{Ino: ino}, &pb.Clone{From: ino, To: own, Length: 9},
			&pb.SetLock{Ino: ino, Lock: shared}, &pb.SetLock{Ino: ino, Lock: shared, Test: true}, &pb.SetLock{Ino: ino})
	}
	g.refuse(syscall.ESTALE, &pb.Link{Ino: file, Dir: g.top, Name: []byte("new")}, &pb.StatFS{Dir: dir})
	g.refuse(syscall.EINVAL, &pb.Lookup{Dir: g.top, Name: []byte("..")}, &pb.Lookup{Dir: g.top, Name: []byte("../other")})
	require.EqualValues(t, syscall.EPERM, g.send(&pb.Request{}).Errno, "an operation that the rules do not list")
	g.requireUntouched(t, "/other/file")
}

func reachFollowsMovesAndLinks(t *testing.T, g guarded) {
	ctx := t.Context()
	g.mkdir("/visitor/deep", 0o777)
	file := g.put("/visitor/deep/file", 0o666)
	acquire := &pb.Acquire{Ino: file, Write: true}
	require.NoError(t, g.admin.Rename(ctx, "/visitor", g.dir+"/visitor"))
	g.do(acquire)
	create := requestOf(&pb.Create{Dir: g.ino(g.dir + "/visitor/deep"), Name: []byte("new"), Mode: regular})
	require.True(t, g.send(create).Created)
	require.NoError(t, g.admin.Rename(ctx, g.dir+"/visitor", "/visitor"))
	g.refuse(syscall.ESTALE, &pb.Commit{Ino: file}, acquire)
	create.Resent = true
	require.EqualValues(t, syscall.ESTALE, g.send(create).Errno, "an old outcome")

	for i := range 12 { // so many that the name inside is not among the inode's own
		require.NoError(t, g.admin.Link(ctx, "/visitor/deep/file", "/visitor/"+strings.Repeat("l", i+1)))
	}
	g.refuse(syscall.ESTALE, acquire)
	require.NoError(t, g.admin.Link(ctx, "/visitor/deep/file", g.dir+"/link"))
	g.do(acquire)
	g.do(&pb.Remove{Dir: g.top, Name: []byte("link")})
	g.refuse(syscall.ESTALE, acquire)

	foreign := g.open(t, g.Key, &pb.Hello{}).do(&pb.Create{Dir: posix.RootIno, Mode: regular, Open: true}).Ino
	g.refuse(syscall.ESTALE, &pb.Acquire{Ino: foreign}, &pb.Link{Ino: foreign, Dir: g.top, Name: []byte("new")})
	g.do(&pb.Link{Ino: g.do(&pb.Create{Dir: g.top, Mode: regular, Open: true}).Ino, Dir: g.top, Name: []byte("new")})
}

func snapshotsShowOnlyWhatWasInReach(t *testing.T, g guarded) {
	ctx := t.Context()
	inside, secret, later := g.put(g.dir+"/inside", 0o644), g.put(g.dir+"/secret", 0o600), g.put("/later", 0o644)
	linked := g.put("/linked", 0o644)
	for i := range 12 {
		require.NoError(t, g.admin.Link(ctx, "/linked", "/linked"+strings.Repeat("l", i+1)))
	}
	require.NoError(t, g.admin.Link(ctx, "/linked", g.dir+"/linked"))
	g.succeed("snapshot", "create", "then")
	require.NoError(t, g.admin.Rename(ctx, "/later", g.dir+"/later"))
	require.NoError(t, g.admin.Remove(ctx, g.dir+"/linked"))
	require.NoError(t, g.admin.Chmod(ctx, g.dir+"/secret", 0o644))

	top, own := g.do(&pb.Lookup{Dir: posix.SnapshotsDir(g.top), Name: []byte("then")}).Ino, g.makeOwn()
	for _, ino := range []uint64{inside, linked} {
		require.NotZero(t, g.do(&pb.Clone{From: posix.Beside(top, ino), To: own, Length: 4}).Count)
	}
	g.refuse(syscall.EACCES, &pb.MapExtents{Ino: posix.Beside(top, secret)})
	g.refuse(syscall.ESTALE, &pb.List{Dir: posix.Beside(top, posix.RootIno)}, &pb.MapExtents{Ino: posix.Beside(top, later)},
		&pb.Clone{From: posix.Beside(top, later), To: own, Length: 4})
}

func claimsAreChecked(t *testing.T, g guarded) {
	file, own := g.put("/claimed", 0o666), g.makeOwn()
	locks := []*pb.Lock{exclusive}
	again := g.open(t, g.key, g.resume(
		&pb.Claim{Ino: file, Level: pb.Level_WRITE, Locks: locks}, &pb.Claim{Ino: own, Level: pb.Level_WRITE, Locks: locks}))
	require.Equal(t, []uint64{file}, again.welcome.LostLeases)
	require.Equal(t, []uint64{file}, again.welcome.LostLocks)
	again.do(&pb.Commit{Ino: own})

	again.conn.Send(&pb.ToMaster{Returns: []*pb.Return{{Ino: file, Locks: &pb.Locks{List: locks}}}})
	require.Nil(t, <-again.replies, "the connection ends, so that the client hears of the loss")
	other := g.open(t, g.Key, &pb.Hello{})
	other.do(&pb.SetLock{Ino: file, Lock: exclusive})
	g.open(t, g.key, g.resume()) // so that the session can say goodbye
}

func nothingPrivilegedIsStored(t *testing.T, g guarded) {
	const setID = regular | posix.SetID | 0o111
	made := g.do(&pb.Create{Dir: g.top, Name: []byte("program"), Mode: setID, Open: true})
	file, theirs := made.Ino, g.put(g.dir+"/theirs", 0o755|os.ModeSetuid)
	require.Zero(t, stateOf(made, file).Mode&posix.SetID)
	for _, op := range []proto.Message{
		&pb.Commit{Ino: file, Change: &pb.AttrChange{Mode: new(uint32(setID))}},
		&pb.SetAttr{Ino: file, Change: &pb.AttrChange{Mode: new(uint32(setID))}},
		&pb.Clone{From: g.put(g.dir+"/source", 0o644), To: theirs, Length: 9},
	} {
		reply := g.do(op)
		require.Zero(t, stateOf(reply, reply.Ino).Mode&posix.SetID, "%T", op)
	}
	block := g.do(&pb.AllocateBlock{Replication: 4}).Blocks[0].Id
	g.refuse(syscall.EPERM,
		&pb.Create{Dir: g.top, Name: []byte("disk"), Mode: syscall.S_IFBLK, Rdev: 60 << 8},
		&pb.Create{Dir: g.top, Name: []byte("disk"), Mode: syscall.S_IFCHR, Rdev: 60 << 8},
		&pb.SetXattr{Ino: file, Name: []byte(posix.Capabilities), Value: []byte("x")},
		&pb.Create{Dir: g.top, Name: []byte("many"), Mode: regular, Replication: 4},
		&pb.SetAttr{Ino: file, Change: &pb.AttrChange{Replication: new(uint32(4))}},
		&pb.SetAttr{Ino: g.top, Change: &pb.AttrChange{Replication: new(uint32(1))}},
		&pb.Commit{Ino: file, Change: &pb.AttrChange{Replication: new(uint32(4))}},
		&pb.Commit{Ino: file, Extents: []*pb.Extent{{Length: 1, Block: block}}})
	g.do(&pb.SetAttr{Ino: file, Change: &pb.AttrChange{Replication: new(uint32(2))}})
	backdated := g.do(&pb.Commit{Ino: file, Ctime: 1})
	require.WithinDuration(t, time.Now(), time.Unix(0, stateOf(backdated, file).Ctime), time.Hour)
}

func malformedRequestsHarmNothing(t *testing.T, g guarded) {
	const huge = math.MaxUint64
	file := g.put(g.dir+"/file", 0o666)
	g.do(&pb.Acquire{Ino: file, Write: true})
	block := g.do(&pb.AllocateBlock{Replication: 3}).Blocks[0].Id
	commit := func(extents ...*pb.Extent) *pb.Commit { return &pb.Commit{Ino: file, Extents: extents} }
	create := func(name string, mode uint32) *pb.Create {
		return &pb.Create{Dir: g.top, Name: []byte(name), Mode: mode}
	}
	g.refuse(syscall.EFBIG,
		commit(&pb.Extent{Offset: huge, Length: 2, Block: block}), &pb.SetAttr{Ino: file, Size: new(uint64(huge))},
		&pb.Fallocate{Ino: file, Offset: huge, Length: 2}, &pb.Clone{From: file, To: file, ToOffset: huge, Length: 2})
	g.refuse(syscall.EINVAL,
		commit(&pb.Extent{Length: 9, Block: block}, &pb.Extent{Offset: 4, Length: 9, Block: block}), commit(&pb.Extent{Block: block}),
		commit(&pb.Extent{Length: huge, Block: block}), commit(&pb.Extent{Length: 2, Block: block, BlockOffset: 1 << 40}),
		create("a/b", regular), create("a\x00", regular), create(".", regular), create("a", 0), create("a", syscall.S_IFMT),
		&pb.Create{Dir: g.top, Name: []byte("a"), Mode: regular, BlockSize: 1}, &pb.Clone{From: file, To: file, ToOffset: 1, Length: huge},
		&pb.Rename{FromDir: g.top, FromName: []byte("file"), ToDir: g.top, ToName: []byte("a"), Flags: 1 << 20},
		&pb.SetLock{Ino: file, Lock: &pb.Lock{Type: 9}}, &pb.SetLock{Ino: file, Lock: &pb.Lock{Start: 2, End: 1}},
		&pb.SetXattr{Ino: file, Name: []byte(posix.AccessACL), Value: []byte("no list at all")})
	g.refuse(syscall.EBADF, commit(&pb.Extent{Length: 1}), commit(&pb.Extent{Length: 1, Block: huge}))
	g.refuse(syscall.ENAMETOOLONG, create(strings.Repeat("a", mib), regular))
	g.refuse(syscall.E2BIG, &pb.SetXattr{Ino: file, Name: []byte("user.a"), Value: make([]byte, 8*mib)})
	g.refuse(syscall.ENOTDIR, &pb.List{Dir: file})
	g.refuse(syscall.EISDIR, &pb.Acquire{Ino: g.top, Write: true}, &pb.MapExtents{Ino: g.top})
	require.Empty(t, g.do(&pb.List{Dir: g.top, After: huge}).Entries)
	require.Empty(t, g.do(&pb.MapExtents{Ino: file, Offset: huge}).Extents)
	g.requireUntouched(t, g.dir+"/file")
}

func readOnlyChangesNothing(t *testing.T, g guarded) {
	file := g.put(g.dir+"/file", 0o666)
	g.refuse(syscall.EROFS, changesTo(file, g.top, file, g.top)...)
	g.refuse(syscall.EROFS, &pb.AllocateBlock{Replication: 3}, &pb.Link{Ino: file, Dir: g.top, Name: []byte("new")})
	require.NotEmpty(t, g.do(&pb.MapExtents{Ino: file}).Extents)
	again := g.open(t, g.key, g.resume(&pb.Claim{Ino: file, Level: pb.Level_WRITE, Locks: []*pb.Lock{exclusive}}))
	require.Equal(t, []uint64{file}, again.welcome.LostLeases)
	require.Equal(t, []uint64{file}, again.welcome.LostLocks)

	writer := g.open(t, g.Key, &pb.Hello{})
	writer.do(&pb.SetLock{Ino: file, Lock: exclusive})
	again.conn.Send(&pb.ToMaster{Returns: []*pb.Return{{Ino: file, Locks: &pb.Locks{List: []*pb.Lock{shared}}}}})
	again.do(&pb.StatFS{})
	writer = g.open(t, g.Key, writer.resume(&pb.Claim{Ino: file, Level: pb.Level_PIN, Locks: []*pb.Lock{exclusive}}))
	require.Empty(t, writer.welcome.LostLocks, "a made-up lock does not cost a writer its own")
	g.open(t, g.key, g.resume()) // so that the session can say goodbye
	g.requireUntouched(t, g.dir+"/file")
}

func modesBindTheUser(t *testing.T, g guarded) {
	dir, file, own := g.mkdir(g.dir+"/theirs", 0o755), g.put(g.dir+"/theirs/file", 0o644), g.makeOwn()
	require.Equal(t, alice.UID, stateOf(g.do(&pb.Acquire{Ino: own}), own).Uid)
	g.refuse(syscall.EACCES, changesTo(file, dir, own, g.top)...)
	g.refuse(syscall.EPERM,
		&pb.Link{Ino: file, Dir: g.top, Name: []byte("new")},
		&pb.SetAttr{Ino: file, Change: &pb.AttrChange{Mode: new(uint32(0o666))}},
		&pb.SetAttr{Ino: own, Change: &pb.AttrChange{Uid: new(uint32)}},
		&pb.SetXattr{Ino: own, Name: []byte("trusted.a")})

	private, exposed := g.mkdir(g.dir+"/private", 0o700), g.put(g.dir+"/private/exposed", 0o666)
	g.refuse(syscall.EACCES, &pb.List{Dir: private}, &pb.Lookup{Dir: private, Name: []byte("exposed")},
		&pb.Acquire{Ino: exposed}, &pb.MapExtents{Ino: exposed})
	again := g.open(t, g.key, g.resume(&pb.Claim{Ino: exposed, Level: pb.Level_PIN}))
	again.refuse(syscall.EACCES, &pb.MapExtents{Ino: exposed})
	for i := range 12 {
		require.NoError(t, g.admin.Link(t.Context(), g.dir+"/private/exposed", g.dir+"/private/"+strings.Repeat("l", i+1)))
	}
	again.refuse(syscall.EACCES, &pb.MapExtents{Ino: exposed})
	require.NoError(t, g.admin.Link(t.Context(), g.dir+"/private/exposed", g.dir+"/theirs/exposed"))
	again.do(&pb.MapExtents{Ino: exposed})

	// The entries: owner rw, user 7001 rw, group r, mask rw, others nothing.
	acl := "\x02\x00\x00\x00" + "\x01\x00\x06\x00\xff\xff\xff\xff" + "\x02\x00\x06\x00\x59\x1b\x00\x00" +
		"\x04\x00\x04\x00\xff\xff\xff\xff" + "\x10\x00\x06\x00\xff\xff\xff\xff" + "\x20\x00\x00\x00\xff\xff\xff\xff"
	require.NoError(t, g.admin.SetXattr(t.Context(), g.dir+"/theirs/file", posix.AccessACL, []byte(acl)))
	again.do(&pb.Acquire{Ino: file, Write: true})
}

func unreadableBytesStayHidden(t *testing.T, g guarded) {
	secret, public, own := g.put(g.dir+"/secret", 0o622), g.put(g.dir+"/public", 0o644), g.makeOwn()
	for _, name := range []string{"/secret", "/public"} {
		require.NoError(t, g.admin.SetXattr(t.Context(), g.dir+name, "user.a", []byte("a")))
		require.NoError(t, g.admin.SetXattr(t.Context(), g.dir+name, "trusted.a", []byte("a")))
	}
	g.refuse(syscall.EACCES, &pb.MapExtents{Ino: secret}, &pb.Clone{From: secret, To: own, Length: 9})
	for _, op := range []proto.Message{
		&pb.Lookup{Dir: g.top, Name: []byte("secret")}, &pb.List{Dir: g.top}, &pb.Acquire{Ino: secret}, &pb.Acquire{Ino: secret, Write: true},
		&pb.Commit{Ino: secret}, &pb.Create{Dir: g.top, Name: []byte("secret"), Mode: regular, OrExisting: true}, &pb.GetXattrs{Ino: secret},
	} {
		reply := g.do(op)
		require.Empty(t, stateOf(reply, secret).Extents, "%T", op)
		require.True(t, stateOf(reply, secret).Spilled, "or a client would read zeros")
		require.Empty(t, reply.Xattrs.GetList())
	}
	reply := g.do(&pb.GetXattrs{Ino: public})
	require.NotEmpty(t, stateOf(reply, public).Extents)
	require.Len(t, reply.Xattrs.List, 1)
}

func commitsAreChecked(t *testing.T, g guarded) {
	theirs, own := g.put(g.dir+"/theirs", 0o666), g.makeOwn()
	g.do(&pb.Acquire{Ino: theirs, Write: true})
	g.refuse(syscall.EPERM,
		&pb.Commit{Ino: theirs, Change: &pb.AttrChange{Uid: &alice.UID}},
		&pb.Commit{Ino: theirs, Change: &pb.AttrChange{Mode: new(uint32(0o777))}},
		&pb.Commit{Ino: own, Change: &pb.AttrChange{Uid: new(uint32)}},
		&pb.Commit{Ino: own, Change: &pb.AttrChange{Gid: new(uint32)}})
	n := stateOf(g.do(&pb.Commit{Ino: theirs, Change: &pb.AttrChange{Mode: new(uint32(0o4666)), Mtime: new(int64(1))}}), theirs)
	require.EqualValues(t, syscall.S_IFREG|0o666, n.Mode)
	require.WithinDuration(t, time.Now(), time.Unix(0, n.Mtime), time.Hour)

	n = stateOf(g.do(&pb.Commit{Ino: own, Change: &pb.AttrChange{Mode: new(uint32(0o4500)), Mtime: new(int64(1))}}), own)
	require.EqualValues(t, syscall.S_IFREG|0o4500, n.Mode)
	require.EqualValues(t, 1, n.Mtime)
}
