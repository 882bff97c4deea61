# package.sh runs nfpm in a folder where install.sh has filled root/.
name: dfs
arch: ${GOARCH}
version: ${VERSION}
section: admin
maintainer: The dfs project
homepage: https://github.com/dfs/dfs
description: |-
  Replicated network filesystem
  The master, the chunk daemon, the FUSE mount and the file commands, in one program.
depends:
  - fuse3
contents:
  - src: root/usr
    dst: /usr
    type: tree
  - src: root/etc/dfs/dfs.conf
    dst: /etc/dfs/dfs.conf
    type: config|noreplace
scripts:
  postinstall: scripts/postinstall.sh
  preremove: scripts/preremove.sh
  postremove: scripts/postremove.sh
