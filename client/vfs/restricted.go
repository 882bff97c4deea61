package vfs

import (
	"path"
	"strings"

	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/proto/pb"
)

// The master enforces a credential. The client follows the same rules, so that
// answers from its cache agree with the master's, and a refusal comes at the call
// that causes it and not at a later commit.

// restrictions are those of the session's credential.
type restrictions struct {
	readOnly bool
	user     *pb.Caller
}

func restrictionsOf(credential *trust.Credential) (r restrictions) {
	if credential == nil {
		return r
	}
	if r.readOnly = credential.ReadOnly; credential.User != nil {
		r.user = &pb.Caller{Uid: credential.User.UID, Gid: credential.User.GID}
	}
	return r
}

// User is the caller that every call must name, or nil if the credential allows any.
func (v *FS) User() *pb.Caller { return v.restrictions.user }

// owns reports whether n belongs to the credential's user, whose changes to it the
// master checks again with the commit.
func (r restrictions) owns(n *inode) bool { return r.user != nil && n.view().GetUid() == r.user.Uid }

// belowCredential lets a root be spelled as the cluster's path, as well as from the
// credential's directory.
func belowCredential(credential *trust.Credential, root string) string {
	if rest, ok := strings.CutPrefix(path.Clean("/"+root)+"/", path.Clean("/"+credential.Path)+"/"); ok {
		return rest
	}
	return root
}
