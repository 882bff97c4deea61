package credentials

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"regexp"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/dfs/dfs/internal/masters"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

const (
	maxRecords    = 10_000
	maxRecordSize = 5000
)

var namePattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._@-]{0,63}$`) })

// CheckName refuses a name that is unfit for a file, a log or a command line.
func CheckName(name string) error {
	if !namePattern().MatchString(name) {
		return fmt.Errorf("%.80q is no name for a credential: use up to 64 letters, digits and . _ @ -, and start with a letter or digit", name)
	}
	return nil
}

// Register serves administrators. current returns the Registry of this reign, or
// fails with masters.NotLeader.
func Register(server *grpc.Server, current func() (*Registry, error)) {
	pb.RegisterCredentialsServer(server, service{current: current})
}

type service struct {
	pb.UnimplementedCredentialsServer
	current func() (*Registry, error)
}

func (s service) ListCredentials(context.Context, *pb.ListCredentialsRequest) (*pb.CredentialList, error) {
	r, err := s.current()
	if err != nil {
		return nil, err
	}
	return &pb.CredentialList{Credentials: r.List()}, nil
}

func (s service) CreateCredential(ctx context.Context, request *pb.NewCredential) (*pb.CredentialRecord, error) {
	c, now := request.GetCredential(), time.Now().UnixNano()
	if err := CheckName(c.GetName()); err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	if c.Id == 0 || c.SizeVT() > maxRecordSize || request.LifeNanos < 0 {
		return nil, status.Error(codes.InvalidArgument, "the credential's id, path or lifetime is out of range")
	}
	return s.change(ctx, c.Name, func(r *Registry, old *pb.CredentialRecord) (*pb.CredentialRecord, error) {
		switch {
		case old.GetId() == c.Id:
			return old, nil
		case old != nil && !spent(old):
			return nil, status.Errorf(codes.AlreadyExists, "credential %q exists; revoke it first, or choose another name", c.Name)
		}
		c.Created, c.Expires, c.State = now, 0, pb.CredentialRecord_ACTIVE
		c.Issuer, c.Restores = r.config.Key.Fingerprint(), r.restores
		if request.LifeNanos > 0 {
			c.Expires = now + min(request.LifeNanos, math.MaxInt64-now)
		}
		return c, nil
	})
}

func (s service) RevokeCredential(ctx context.Context, request *pb.CredentialName) (*pb.CredentialRecord, error) {
	return s.change(ctx, request.Name, func(_ *Registry, c *pb.CredentialRecord) (*pb.CredentialRecord, error) {
		if c == nil {
			return nil, errUnknown(request.Name)
		}
		c.State = pb.CredentialRecord_REVOKED
		return c, nil
	})
}

func (s service) ResumeCredential(ctx context.Context, request *pb.CredentialName) (*pb.CredentialRecord, error) {
	return s.change(ctx, request.Name, func(r *Registry, c *pb.CredentialRecord) (*pb.CredentialRecord, error) {
		switch {
		case c == nil:
			return nil, errUnknown(request.Name)
		case spent(c):
			return nil, status.Errorf(codes.FailedPrecondition, "credential %q has ended for good; create a new one", c.Name)
		}
		c.Restores = r.restores
		return c, nil
	})
}

func errUnknown(name string) error {
	return status.Errorf(codes.NotFound, "no credential is named %q; see `dfs credential list`", name)
}

// spent reports whether a described credential is of no use any more.
func spent(c *pb.CredentialRecord) bool {
	return c.State != pb.CredentialRecord_ACTIVE && c.State != pb.CredentialRecord_SUSPENDED
}

// change durably replaces the record of a name with what decide makes of it.
func (s service) change(ctx context.Context, name string, decide func(*Registry, *pb.CredentialRecord) (*pb.CredentialRecord, error)) (*pb.CredentialRecord, error) {
	r, err := s.current()
	if err != nil {
		return nil, err
	}
	r.changing.Lock()
	defer r.changing.Unlock()
	old := r.find(name)
	record, err := decide(r, old)
	if err != nil {
		return nil, err
	}
	var displaced string
	if old == nil {
		if displaced, err = r.findRoom(); err != nil {
			return nil, err
		}
	}
	if r.store(ctx, record, displaced) != nil {
		return nil, masters.NotLeader("")
	}
	return r.describe(record), nil
}

// findRoom names the record that must go for another to fit, if any.
func (r *Registry) findRoom() (displaced string, err error) {
	r.mu.Lock()
	count := len(r.records)
	r.mu.Unlock()
	if count < maxRecords {
		return "", nil
	}
	candidates := slices.DeleteFunc(r.List(), func(c *pb.CredentialRecord) bool { return !spent(c) })
	if len(candidates) == 0 {
		return "", status.Errorf(codes.ResourceExhausted, "a cluster has at most %d credentials; revoke one", maxRecords)
	}
	return slices.MinFunc(candidates, func(a, b *pb.CredentialRecord) int { return cmp.Compare(a.Created, b.Created) }).Name, nil
}

func (r *Registry) store(ctx context.Context, record *pb.CredentialRecord, displaced string) error {
	if record.State != pb.CredentialRecord_REVOKED {
		record.State = pb.CredentialRecord_ACTIVE
	}
	index, err := r.host.Update(func(tx kv.Txn) error {
		if displaced != "" {
			tx.Delete(append(kv.Credentials.Key(), displaced...))
		}
		kv.Store(tx, append(kv.Credentials.Key(), record.Name...), record)
		return nil
	})
	if err != nil {
		return err
	}
	r.mu.Lock()
	delete(r.records, displaced)
	r.records[record.Name], r.staleAt = record, 0
	r.mu.Unlock()
	return r.host.WaitDurable(ctx, index)
}
