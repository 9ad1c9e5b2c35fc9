fs_library(elf
	SOURCES debug_file.c demangle.c dwarf_exits.c dwarf_file.c dwarf_index.c dwarf_location.c dwarf_name.c
		dwarf_scope.c dwarf_type.c file.c functions.c inlines.c lines.c mini_debug.c needed.c plt_x86_64.c
		range_table.c rust_name.c source.c source_table.c symbol_file.c symbol_order.c symbols.c
	USES fs_base PkgConfig::libdeflate PkgConfig::libdw PkgConfig::libelf PkgConfig::libzstd PkgConfig::zlib
		PkgConfig::liblzma ${iberty_LIBRARY})
