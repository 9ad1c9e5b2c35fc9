fs_library(dotnet_assembly
	SOURCES assembly.c bounds.c cursor.c entry_points.c il_map.c image.c instances.c members.c metadata.c
		names.c native_format.c pdb.c precompiled.c primitives.c references.c signature.c spelling.c
	USES fs_base PkgConfig::libdeflate)
