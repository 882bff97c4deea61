PREFIX ?= /usr/local
# mount(8) looks for its helpers only in /sbin. A private prefix is left self-contained.
ROOT := $(if $(filter /usr /usr/local,$(PREFIX)),,$(PREFIX))
HELPERDIR ?= $(ROOT)/sbin
SYSCONFDIR ?= $(ROOT)/etc
PLACES = DESTDIR="$(DESTDIR)" PREFIX="$(PREFIX)" HELPERDIR="$(HELPERDIR)" SYSCONFDIR="$(SYSCONFDIR)"
VERSION ?= $(shell sed -n 's/^.. \([0-9][^ ]*\).*/\1/p' CHANGELOG.md | head -n 1)
ARCHES ?= amd64 arm64
MOUNTPOINT ?= .run/mnt
LINT_VERSION := v2.15.0
NFPM_VERSION := v2.48.0
SOAK_ROUNDS ?= 1

.PHONY: build run test race lint generate reference soak bench bench-files bench-scale package install uninstall clean help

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

generate: ## Regenerate proto/pb and the command reference. Needs protoc.
	protoc --plugin=$$(go tool -n protoc-gen-go) --plugin=$$(go tool -n protoc-gen-go-grpc) \
		--go_out=paths=source_relative:. --go-grpc_out=paths=source_relative:. proto/pb/*.proto
	protoc --plugin=$$(go tool -n protoc-gen-go-vtproto) \
		--go-vtproto_out=paths=source_relative,features=marshal+unmarshal+size:. proto/pb/activity.proto proto/pb/block.proto proto/pb/credential.proto proto/pb/history.proto proto/pb/inode.proto proto/pb/node.proto proto/pb/session.proto
	$(MAKE) reference

reference: ## Regenerate docs/commands.md from the commands' help.
	text=$$(CGO_ENABLED=0 go run ./tools/dfs manual) && printf '%s\n' "$$text" > docs/commands.md

soak: ## Run the long forms of the end-to-end tests, SOAK_ROUNDS times. Needs PostgreSQL, rpm and an idle machine.
	go test -tags soak -p 1 -timeout 0 -count $(SOAK_ROUNDS) -shuffle on -failfast ./fstests/...

bench: build ## As root, compare with the installed peers. BENCH_ARGS='--rounds 1 -- --jobs 8'
	go run ./fstests/bench $(BENCH_ARGS)

bench-files: ## Compare put and get with cp -r through a mount. FILES_ARGS='-mib 4096 -rounds 3'
	go test ./fstests/files -timeout 0 -run '^$$' -benchtime 1x -bench . $(FILES_ARGS)

bench-scale: ## As root, measure large clusters. SCALE_ARGS='-bench Files -files 1000000'
	go test ./fstests/scale -timeout 0 -run '^$$' -benchtime 1x -bench . $(SCALE_ARGS)

package: build ## Write a .deb, an .rpm and a .tar.gz for each of ARCHES to dist/.
	VERSION="$(VERSION)" NFPM_VERSION=$(NFPM_VERSION) tools/packaging/package.sh dist $(ARCHES)

# After `make`, `sudo make install` needs no Go on root's PATH.
bin/dfs: $(shell find go.* chunkd client internal master mount proto tools -type f 2>/dev/null)
	$(MAKE) build

install: bin/dfs ## Install what the packages hold, under DESTDIR and PREFIX.
	$(PLACES) tools/packaging/install.sh bin/dfs

uninstall: ## Undo install. Settings, key and data stay.
	$(PLACES) tools/packaging/uninstall.sh

clean: ## Remove what build and package wrote.
	rm -rf bin dist

help: ## List the targets.
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 13
