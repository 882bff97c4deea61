.PHONY: generate
generate: ## Needs protoc.
	protoc --plugin=$$(go tool -n protoc-gen-go) --plugin=$$(go tool -n protoc-gen-go-grpc) \
		--go_out=paths=source_relative:. --go-grpc_out=paths=source_relative:. proto/pb/*.proto
