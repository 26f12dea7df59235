// RUN: phobos-opt %s --split-input-file --verify-diagnostics -p 'tile-barriers{arch=sm_86},tile-pipeline' | filecheck %s

// A pass runs the earlier ones that it needs, and does nothing a second time.
// CHECK: tile.passes = ["tile-pipeline", "tile-distribute", "tile-allocate", "tile-barriers"]
module attributes {tile.passes = ["tile-pipeline"]} {}

// -----

// expected-error @below {{`tile-pipeline` cannot run after `tile-allocate`}}
module {}

// -----

// expected-error @below {{this IR was prepared for sm_90, not sm_86}}
module attributes {tile.chip = "sm_90"} {}
