target_sources(fs_runtime PRIVATE generated.c lookahead_x86_64.c machine_x86_64.c map.c perfmap.c
	ranges.c way_out_x86_64.c ways.c)
