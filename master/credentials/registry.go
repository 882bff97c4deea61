// Package credentials keeps the list of the restricted credentials that a cluster
// honours, and signs their block tokens. A credential that is not on the list is
// worth nothing, whatever its certificate says.
package credentials

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/dfs/dfs/internal/token"
	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

// Host is the master that a Registry runs in.
type Host interface {
	Update(change func(kv.Txn) error) (index uint64, err error)
	WaitDurable(ctx context.Context, index uint64) error
}

// Config sets up a Registry.
type Config struct {
	Key *trust.Key
	// LeaseTerm is the time within which chunkds must stop serving a credential.
	LeaseTerm time.Duration
	// TokenLife is how long a token for reading lasts.
	TokenLife time.Duration
}

// Registry is the list during one reign. It is safe for concurrent use.
type Registry struct {
	host     Host
	config   Config
	secret   token.Secret
	began    time.Time
	restores uint64
	// changing serializes changes. It is taken before the master's mutex, and mu after.
	changing sync.Mutex

	mu      sync.Mutex
	records map[string]*pb.CredentialRecord // The values never change.
	// active has the ids in force, in order. It holds until staleAt.
	active  []uint64
	staleAt int64
	version uint64
}

// Load reads the list.
func Load(host Host, config Config) (*Registry, error) {
	r := &Registry{host: host, config: config, secret: token.NewSecret(), began: time.Now(), records: map[string]*pb.CredentialRecord{}}
	_, err := host.Update(func(tx kv.Txn) error {
		tx.Scan(kv.Restores.Key(), nil, func(_, _ []byte) bool {
			r.restores++
			return true
		})
		tx.Scan(kv.Credentials.Key(), nil, func(key, value []byte) bool {
			record := new(pb.CredentialRecord)
			r.records[string(key[1:])] = record
			return kv.Decode(tx, key, value, record)
		})
		return nil
	})
	return r, err
}

func (r *Registry) state(c *pb.CredentialRecord, now int64) pb.CredentialRecord_State {
	switch {
	case c.State == pb.CredentialRecord_REVOKED:
		return c.State
	case !bytes.Equal(c.Issuer, r.config.Key.Fingerprint()):
		return pb.CredentialRecord_OLD_KEY
	case c.Expires != 0 && now >= c.Expires:
		return pb.CredentialRecord_EXPIRED
	case c.Restores != r.restores:
		return pb.CredentialRecord_SUSPENDED
	}
	return pb.CredentialRecord_ACTIVE
}

// describe returns a copy of a record with its present state.
func (r *Registry) describe(c *pb.CredentialRecord) *pb.CredentialRecord {
	if c == nil {
		return nil
	}
	c = proto.CloneOf(c)
	c.State = r.state(c, time.Now().UnixNano())
	return c
}

func (r *Registry) find(name string) *pb.CredentialRecord {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.describe(r.records[name])
}

// List returns all records, by name.
func (r *Registry) List() (list []*pb.CredentialRecord) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for c := range maps.Values(r.records) {
		list = append(list, r.describe(c))
	}
	slices.SortFunc(list, func(a, b *pb.CredentialRecord) int { return cmp.Compare(a.Name, b.Name) })
	return list
}

// inForce returns the active ids, and a number that changes with them.
func (r *Registry) inForce() (ids []uint64, version uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if now := time.Now().UnixNano(); now >= r.staleAt {
		r.active, r.staleAt = nil, math.MaxInt64
		for _, c := range r.records {
			if r.state(c, now) == pb.CredentialRecord_ACTIVE {
				r.active, r.staleAt = append(r.active, c.Id), min(r.staleAt, cmp.Or(c.Expires, math.MaxInt64))
			}
		}
		slices.Sort(r.active)
		r.version++
	}
	return r.active, r.version
}

// Honours reports whether the credential with this id is in force. Zero, which
// stands for the cluster key, always is.
func (r *Registry) Honours(id uint64) bool {
	if id == 0 {
		return true
	}
	ids, _ := r.inForce()
	_, found := slices.BinarySearch(ids, id)
	return found
}

// Refusal tells the holder of a credential why it is not honoured, or is empty.
func (r *Registry) Refusal(c *trust.Credential) string {
	if r.Honours(c.GetID()) {
		return ""
	}
	switch record := r.find(c.Name); {
	case record.GetId() != c.ID:
		return fmt.Sprintf("credential %q is not on the cluster's list", c.Name)
	case record.State == pb.CredentialRecord_REVOKED:
		return fmt.Sprintf("credential %q was revoked", c.Name)
	case record.State == pb.CredentialRecord_SUSPENDED:
		return fmt.Sprintf("credential %q is suspended since a restore, until `dfs credential resume %s`", c.Name, c.Name)
	}
	return fmt.Sprintf("credential %q has expired", c.Name)
}

// Roster is the news for a chunkd that has been sent the version known.
func (r *Registry) Roster(known uint64) *pb.Roster {
	// The rest of the term is for a deposed leader to notice, and stop sending.
	roster := &pb.Roster{Secret: r.secret[:], ClockNanos: int64(time.Since(r.began)), ValidNanos: int64(r.config.LeaseTerm * 3 / 4)}
	if roster.Credentials, roster.Version = r.inForce(); roster.Version == known {
		roster.Credentials = nil
	}
	return roster
}
