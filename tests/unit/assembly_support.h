/* Real .NET for the tests of assemblies: its frameworks' files, its compiler, and bytes held in memory. */
#pragma once

#include <glob.h>
#include <spawn.h>
#include <sys/wait.h>

#include "agent/runtime/dotnet/assembly/assembly.h"
#include "tests/unit/support.h"

#define CORE_LIBRARY "System.Private.CoreLib"
#define EACH_VERSION(version) for (unsigned version = 8; version <= 10; version += 2)

static inline const char *dotnet_root(unsigned version)
{
	const char *root = getenv(version == 8 ? "DOTNET_8" : "DOTNET_10"), *ci = getenv("CI");
	if (root && *root)
		return root;
	print_message("needs .NET %u, named by DOTNET_%u; tests/run provides it\n", version, version);
	require(!ci || !*ci);
	skip();
	abort();
}

/* The paths ROOT/FOLDER/VERSION.N/PATTERN, in the arena and ended by NULL. */
static inline char **dotnet_files(unsigned version, const char *folder, const char *pattern)
{
	glob_t found;
	char **paths;
	const char *whole =
		fs_arena_printf(&arena, "%s/%s/%u.*/%s", dotnet_root(version), folder, version, pattern);
	require(glob(whole, 0, NULL, &found) == 0 && FS_ARENA_NEW(&arena, paths, found.gl_pathc + 1));
	for (size_t i = 0; i < found.gl_pathc; i++)
		paths[i] = fs_arena_strdup(&arena, found.gl_pathv[i]);
	globfree(&found);
	return paths;
}

/* In the arena, and free to change. */
struct bytes {
	uint8_t *data;
	size_t size;
};

static inline struct bytes load(const char *path)
{
	FS_AUTO(fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct stat status;
	require(fstat(fd, &status) == 0);
	struct bytes file = { .size = status.st_size };
	require(FS_ARENA_NEW(&arena, file.data, file.size) && fs_read_at(fd, file.data, file.size, 0));
	return file;
}

static inline struct bytes load_framework(unsigned version, const char *name)
{
	return load(dotnet_files(version, "shared/Microsoft.NETCore.App",
				 fs_arena_printf(&arena, "%s.dll", name))[0]);
}

static inline struct fs_memory memory_of(struct bytes bytes)
{
	return (struct fs_memory){ .stack = { .data = bytes.data, .size = bytes.size } };
}

static inline struct fs_assembly *open_bytes(struct bytes bytes)
{
	struct fs_memory memory = memory_of(bytes);
	struct fs_assembly_place place;
	struct fs_assembly *assembly = NULL;
	require(fs_assembly_locate(&memory, 0, 0, false, &place));
	assert_ok(fs_assembly_open(&memory, &place, &assembly));
	return assembly;
}

/* `setting` is one more variable for its environment. It and `actions` may be NULL. */
static inline pid_t start_dotnet(unsigned version, const char *const *words, const char *setting,
				 const posix_spawn_file_actions_t *actions)
{
	const char *argv[16] = { fs_arena_printf(&arena, "%s/dotnet", dotnet_root(version)), "exec" };
	for (size_t i = 0; words[i]; i++)
		argv[i + 2] = words[i];
	/* A high threshold keeps methods in their first tier, however slow the machine is. */
	const char *settings[] = { "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1",
				   "LC_ALL=C.UTF-8",
				   "DOTNET_TC_CallCountThreshold=0xffff",
				   fs_arena_printf(&arena, "TMPDIR=%s", scratch_dir),
				   setting,
				   NULL };
	pid_t pid;
	require(posix_spawn(&pid, argv[0], actions, NULL, (char **)argv, (char **)settings) == 0);
	return pid;
}

static inline void await_success(pid_t pid)
{
	int status;
	require(waitpid(pid, &status, 0) == pid && status == 0);
}

/* Compiles Spots.cs, and gives the path without ".dll". With 8 its PDB lies beside it, and with 10 inside. */
static inline const char *compile_spots(unsigned version)
{
	const char *stem = fs_arena_printf(&arena, "%s/Spots%u", scratch_dir, version);
	const char *config =
		fs_arena_printf(&arena,
				"{\"runtimeOptions\":{\"framework\":{\"name\":\"Microsoft.NETCore.App\","
				"\"version\":\"%u.0.0\"}}}",
				version);
	scratch_file(fs_arena_printf(&arena, "Spots%u.runtimeconfig.json", version), config, strlen(config));
	const char *references = dotnet_files(version, "packs/Microsoft.NETCore.App.Ref", "ref/*")[0];
	const char *words[] = {
		dotnet_files(version, "sdk", "Roslyn/bincore/csc.dll")[0],
		"-nologo",
		"-noconfig",
		"-nostdlib",
		"-optimize+",
		"-unsafe",
		version == 8 ? "-debug:portable" : "-debug:embedded",
		fs_arena_printf(&arena, "-lib:%s", references),
		"-r:System.Runtime.dll,System.Console.dll,System.Diagnostics.StackTrace.dll",
		fs_arena_printf(&arena, "-out:%s.dll", stem),
		fs_arena_printf(&arena, "%s/Spots.cs", DOTNET_SOURCES),
		NULL,
	};
	await_success(start_dotnet(version, words, NULL, NULL));
	return stem;
}
