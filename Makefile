PREFIX ?= /usr/local
# mount(8) looks for its helpers only in /sbin. A private prefix is left self-contained.
HELPERDIR ?= $(if $(filter /usr /usr/local,$(PREFIX)),/sbin,$(PREFIX)/sbin)
MOUNTPOINT ?= .run/mnt
LINT_VERSION := v2.15.0
SOAK_ROUNDS ?= 1

.PHONY: build run test race lint generate soak bench bench-scale install uninstall clean help

build: ## Write bin/dfs and its links.
	CGO_ENABLED=0 go build -trimpath -o bin/dfs ./tools/dfs
	ln -sf dfs bin/dfs-mount
	ln -sf dfs bin/mount.fuse.dfs

run: build ## Run a cluster in .run/data, mounted on MOUNTPOINT.
	bin/dfs up $(MOUNTPOINT) --dir .run/data

test: ## Run all tests. They need FUSE.
	go test $(TESTFLAGS) -timeout 12m ./...

race: ## Run all tests, and the daemons that they start, under the race detector. Needs a C compiler.
	$(MAKE) test TESTFLAGS=-race

lint: ## Run go vet and golangci-lint.
	go vet ./...
	go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION) run

generate: ## Regenerate proto/pb. Needs protoc.
	protoc --plugin=$$(go tool -n protoc-gen-go) --plugin=$$(go tool -n protoc-gen-go-grpc) \
		--go_out=paths=source_relative:. --go-grpc_out=paths=source_relative:. proto/pb/*.proto
	protoc --plugin=$$(go tool -n protoc-gen-go-vtproto) \
		--go-vtproto_out=paths=source_relative,features=marshal+unmarshal+size:. proto/pb/block.proto proto/pb/credential.proto proto/pb/history.proto proto/pb/inode.proto proto/pb/node.proto proto/pb/session.proto

soak: ## Run the long forms of the end-to-end tests, SOAK_ROUNDS times. Needs PostgreSQL and an idle machine.
	go test -tags soak -p 1 -timeout 0 -count $(SOAK_ROUNDS) -shuffle on -failfast ./fstests/...

bench: build ## As root, compare with the installed peers. BENCH_ARGS='--rounds 1 -- --jobs 8'
	go run ./fstests/bench $(BENCH_ARGS)

bench-scale: ## As root, measure large clusters. SCALE_ARGS='-bench Files -files 1000000'
	go test ./fstests/scale -timeout 0 -run '^$$' -benchtime 1x -bench . $(SCALE_ARGS)

install: build ## Install under DESTDIR and PREFIX.
	install -D -m 755 bin/dfs "$(DESTDIR)$(PREFIX)/bin/dfs"
	ln -sf dfs "$(DESTDIR)$(PREFIX)/bin/dfs-mount"
	mkdir -p "$(DESTDIR)$(HELPERDIR)"
	ln -sf "$(PREFIX)/bin/dfs" "$(DESTDIR)$(HELPERDIR)/mount.fuse.dfs"

uninstall: ## Undo install.
	rm -f "$(DESTDIR)$(PREFIX)/bin/dfs" "$(DESTDIR)$(PREFIX)/bin/dfs-mount" "$(DESTDIR)$(HELPERDIR)/mount.fuse.dfs"

clean: ## Remove what build wrote.
	rm -rf bin

help: ## List the targets.
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 13
