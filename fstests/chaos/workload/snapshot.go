package workload

import "errors"

// recorded is a job whose state is all in a ledger, and so can be checked for any moment.
type recorded interface {
	job
	book() *ledger
}

func (l *ledger) book() *ledger { return l }

func (r *round) BeginSnapshot(bool, *bool) error {
	r.snapshot = map[string]job{}
	for name, then := range newJobs() {
		if then, ok := then.(recorded); ok {
			then.book().records = r.jobs[name].(recorded).book().all()
			r.snapshot[name] = then
		}
	}
	return nil
}

func (r *round) EndSnapshot(bool, *bool) error {
	for name, then := range r.snapshot {
		for key, now := range r.jobs[name].(recorded).book().all() {
			then.(recorded).book().update(key, func(r *record) { r.tried = now.tried })
		}
	}
	return nil
}

func (r *round) VerifySnapshot(dir string, _ *bool) error {
	if r.snapshot == nil {
		return errors.New("no snapshot was begun")
	}
	return verify(r.snapshot, dir, closed)
}
