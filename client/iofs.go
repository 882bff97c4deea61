package client

import (
	"context"
	"io/fs"
)

// FS returns a read-only view for package io/fs, whose calls use ctx. It also
// implements fs.StatFS, fs.ReadDirFS, fs.ReadFileFS and fs.ReadLinkFS.
func (c *Client) FS(ctx context.Context) fs.FS { return view{c, ctx} }

type view struct {
	client *Client
	ctx    context.Context
}

func checked[T any](v view, op, name string, call func(context.Context, string) (T, error)) (result T, err error) {
	if !fs.ValidPath(name) {
		return result, pathError(op, name, fs.ErrInvalid)
	}
	return call(v.ctx, name)
}

func (v view) Open(name string) (fs.File, error) {
	return checked(v, "open", name, func(ctx context.Context, name string) (fs.File, error) {
		f, err := v.client.Open(ctx, name)
		if err != nil {
			return nil, err
		}
		return f, nil
	})
}

func (v view) Stat(name string) (fs.FileInfo, error) {
	return checked(v, "stat", name, v.client.Stat)
}

func (v view) Lstat(name string) (fs.FileInfo, error) {
	return checked(v, "lstat", name, v.client.Lstat)
}

func (v view) ReadLink(name string) (string, error) {
	return checked(v, "readlink", name, v.client.Readlink)
}

func (v view) ReadDir(name string) ([]fs.DirEntry, error) {
	return checked(v, "readdir", name, v.client.ReadDir)
}

func (v view) ReadFile(name string) ([]byte, error) {
	return checked(v, "open", name, v.client.ReadFile)
}
