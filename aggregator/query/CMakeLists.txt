fs_library(query
	SOURCES about.c alerts.c all_stacks.c calls.c choice.c crash.c crashes.c diff.c empty.c exceptions.c
		functions.c grid.c grouping.c groups.c hosts.c memory.c noise.c outliers.c places.c profile.c
		releases.c scan.c service.c sides.c sieve.c stacks.c symbols.c thinning.c top.c victim.c
		call_tree.c atlas.c top_sums.c tree.c
	USES fs_sharing fs_symbols fs_trend fs_rpc m)
