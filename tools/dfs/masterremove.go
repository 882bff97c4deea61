package main

import (
	"context"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/dfs/dfs/proto/pb"
)

func newMasterRemoveCommand() *cobra.Command {
	var s leaderSettings
	cmd := &cobra.Command{
		Use:     "remove ADDR",
		Short:   "Take a master out of its cluster for good; if it runs, it stops",
		Example: "  dfs master remove m3:7400",
		Args:    operands("ADDR"),
	}
	s.addFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		address, err := oneMaster(args[0])
		if err != nil {
			return err
		}
		_, err = ask(cmd.Context(), &s, func(ctx context.Context, conn *grpc.ClientConn) (*pb.RemoveMasterReply, error) {
			return pb.NewAdminClient(conn).RemoveMaster(ctx, &pb.RemoveMasterRequest{Address: address})
		})
		return err
	}
	return cmd
}
