// RUN: phobos-opt %s --split-input-file --verify-diagnostics -t ptx | filecheck %s

// Lowered IR is input too. What would abort LLVM, or not assemble, is an error at its line.

// CHECK: .entry fine
// CHECK: nanosleep.u32 5;
module attributes {gpu.container_module, tile.passes = ["tile-distribute", "tile-allocate", "tile-barriers", "convert-tile-to-nvvm"]} {
  "gpu.module"() <{sym_name = "m"}> ({
    llvm.func @fine() attributes {nvvm.kernel} {
      "llvm.inline_asm"() <{asm_string = "nanosleep.u32 5;", constraints = "", has_side_effects}> : () -> ()
      llvm.return
    }
  }) : () -> ()
}

// -----

module attributes {gpu.container_module, tile.passes = ["tile-distribute", "tile-allocate", "tile-barriers", "convert-tile-to-nvvm"]} {
  "gpu.module"() <{sym_name = "m"}> ({
    llvm.func @no_such_instruction(%x: i32) attributes {nvvm.kernel} {
      // expected-error @below {{gives invalid PTX}}
      "llvm.inline_asm"(%x) <{asm_string = "nap.u32 $0;", constraints = "r", has_side_effects}> : (i32) -> ()
      llvm.return
    }
  }) : () -> ()
}

// -----

module attributes {gpu.container_module, tile.passes = ["tile-distribute", "tile-allocate", "tile-barriers", "convert-tile-to-nvvm"]} {
  "gpu.module"() <{sym_name = "m"}> ({
    llvm.func @no_such_operand(%x: i32) attributes {nvvm.kernel} {
      // expected-error @below {{LLVM cannot compile}}
      "llvm.inline_asm"(%x) <{asm_string = "nanosleep.u32 $7;", constraints = "r", has_side_effects}> : (i32) -> ()
      llvm.return
    }
  }) : () -> ()
}

// -----

module attributes {gpu.container_module, tile.passes = ["tile-distribute", "tile-allocate", "tile-barriers", "convert-tile-to-nvvm"]} {
  "gpu.module"() <{sym_name = "m"}> ({
    llvm.func @no_such_constraint(%x: i32) attributes {nvvm.kernel} {
      // expected-error @below {{LLVM cannot compile}}
      "llvm.inline_asm"(%x) <{asm_string = "nanosleep.u32 $0;", constraints = "y", has_side_effects}> : (i32) -> ()
      llvm.return
    }
  }) : () -> ()
}

// -----

module attributes {gpu.container_module, tile.passes = ["tile-distribute", "tile-allocate", "tile-barriers", "convert-tile-to-nvvm"]} {
  "gpu.module"() <{sym_name = "m"}> ({
    llvm.func @too_new_for_the_chip(%x: i32) attributes {nvvm.kernel} {
      // expected-error @below {{LLVM cannot compile}}
      "llvm.call_intrinsic"() <{intrin = "llvm.nvvm.wgmma.fence.sync.aligned", op_bundle_sizes = array<i32>, operandSegmentSizes = array<i32: 0, 0>}> : () -> ()
      llvm.return
    }
  }) : () -> ()
}

// -----

module attributes {gpu.container_module, tile.passes = ["tile-distribute", "tile-allocate", "tile-barriers", "convert-tile-to-nvvm"]} {
  "gpu.module"() <{sym_name = "m"}> ({
    llvm.func @refused_by_mlir(%x: i32) attributes {nvvm.kernel} {
      // expected-error @+2 {{cast incompatible}}
      %h = arith.sitofp %x : i32 to f32
      %d = arith.extf %h : f32 to f16
      llvm.return
    }
  }) : () -> ()
}

// -----

module attributes {gpu.container_module, tile.passes = ["tile-distribute", "tile-allocate", "tile-barriers", "convert-tile-to-nvvm"]} {
  "gpu.module"() <{sym_name = "m"}> ({
    // expected-error @below {{`phobos.summary` does not describe}}
    llvm.func @false_summary(%x: i32) attributes {nvvm.kernel, phobos.summary = "{}"} {
      llvm.return
    }
  }) : () -> ()
}

// -----

module attributes {gpu.container_module, tile.passes = ["tile-distribute", "tile-allocate", "tile-barriers", "convert-tile-to-nvvm"]} {
  // expected-error @below {{the module says that it is lowered already}}
  tile.kernel @not_lowered() {}
}
