/* What the files of this folder share. Each section names the file that owns it. */
#pragma once

#include "agent/runtime/dotnet/assembly/pdb.h"
#include "agent/runtime/dotnet/code_x86_64.h"
#include "agent/runtime/dotnet/dotnet.h"
#include "agent/runtime/dotnet/jitted.h"
#include "agent/runtime/dotnet/layout.h"
#include "agent/runtime/dotnet/objects.h"
#include "agent/runtime/dotnet/runtime_file.h"
#include "common/base/clock.h"
#include "common/base/map.h"

/* An assembly. One in a file is shared by all processes that map it. */
struct image {
	struct fs_assembly *assembly;
	struct fs_assembly_place place;
	unsigned references;
	int fd; /* -1 if it is only in a process's memory */
	struct stat status;
	struct image *next; /* of those in files */
};

/* An assembly as one process has it. */
struct loaded {
	uint64_t start, end; /* the addresses through which it was found */
	uint64_t bias;	     /* such an address, less this, is a position in the image */
	struct image *image; /* a reference */
	const char *path;    /* of its file; "" if it has none */
	bool is_lasting;     /* it cannot be unloaded */
	int64_t found;
	bool sought_pdb;
	struct fs_pdb *pdb;
};

/* A method's body or one of its funclets. */
struct part {
	struct fs_unwindable code; /* its codes are NULL if they cannot be read */
	struct fs_site site;	   /* for all its addresses */
	struct loaded *home;	   /* the assembly that defines the method; NULL if none does */
	uint32_t row;

	/* Precompiled code. */
	struct loaded *holder;
	struct fs_precompiled precompiled;

	/* Jitted code. */
	struct fs_jitted jitted;
	uint64_t generation; /* the target's, when it was last looked at */
	/* Code that may be freed, so that other code takes its addresses. */
	bool is_transient;
	uint64_t identity;
	int64_t first_seen, last_seen;
	const struct fs_site *unsure; /* stands in where the stack may be older than the code */
};

struct span {
	uint64_t start;
	struct part *part;
};

/* The plug-in's state for one process. */
struct dotnet {
	const struct fs_target *target;
	const struct fs_space *space;
	struct fs_module *runtime;   /* a reference; NULL while the host has not loaded it */
	uint64_t runtime_code, bias; /* where it is mapped */
	struct fs_runtime_file file;
	const struct fs_dotnet_layout *layout; /* NULL for a version that we do not know */
	bool has_double_mapping;	       /* then no generated code is anonymous memory */
	bool wants_lines;
	char release[16];

	/* Caches, which are emptied together. */
	struct fs_arena arena;
	FS_ARRAY(struct span) parts; /* in order, not overlapping */
	FS_ARRAY(struct loaded *) assemblies;
	struct fs_map stubs; /* addresses, for as long as the target has `stubs_generation` */
	struct fs_map sites; /* by address, if it wants lines */
	uint64_t stubs_generation, last_walk;

	FS_ARRAY(struct fs_exception) exceptions;
	uint64_t threads; /* as fs_threads_find_entry gives it, once that has succeeded */
};

/* images.c: from an address to the assembly that lies there. */

static inline bool fs_dotnet_is_double_mapping(const char *name)
{
	return strncmp(name + (*name == '/'), "memfd:doublemapper", strlen("memfd:doublemapper")) == 0;
}

bool fs_dotnet_is_file(const struct fs_proc_mapping *mapping);
/* NULL if there is none. The process had it at the time `since`. */
struct loaded *fs_dotnet_assembly_at(struct dotnet *process, uint64_t address, bool is_lasting,
				     int64_t since);
/* The one whose file has that name, such as "Shop.dll"; NULL if there is none. */
struct loaded *fs_dotnet_assembly_named(struct dotnet *process, const char *name, int64_t since);
/* The one that defines the type; NULL if it cannot be read. */
struct loaded *fs_dotnet_assembly_of(struct dotnet *process, const struct fs_type_record *type,
				     int64_t since);
/* That of the assembly `name`, in the folder of the file `neighbour`; or -1. */
int fs_dotnet_open_pdb(const struct fs_space *space, const char *neighbour, const char *name);
/* NULL if it has none. */
struct fs_pdb *fs_dotnet_pdb(const struct dotnet *process, struct loaded *loaded);
void fs_dotnet_close_assemblies(struct dotnet *process);

/* naming.c: from a part to its frame and its lines. These fail only when memory runs out. */

bool fs_dotnet_name_jitted(struct dotnet *process, struct part *part, int64_t since);
bool fs_dotnet_name_precompiled(struct dotnet *process, struct part *part);
/* Of a transient part: a number that changes when other code takes its place. */
uint64_t fs_dotnet_identify(const struct dotnet *process, const struct part *part);
/* The site for an address inside the part. NULL when memory runs out. */
const struct fs_site *fs_dotnet_site(struct dotnet *process, const struct part *part, uint64_t address);
const struct fs_site *fs_dotnet_stub_site(void);
/* False if the code at that address of the part comes from no one place. */
bool fs_dotnet_il_offset(const struct dotnet *process, const struct part *part, uint64_t address,
			 uint32_t *ret);

/* parts.c: from an address to the part that holds it. */

enum code_kind {
	FOREIGN_CODE,
	MANAGED_CODE,
	STUB_CODE,
};

struct code {
	enum code_kind kind;
	const struct part *part; /* of managed code */
	const struct fs_site *site;
};

/* What lay at `address`, in `mapping`, at the time `taken`. `mapping` may be NULL. */
struct code fs_dotnet_code_at(struct dotnet *process, const struct fs_mapping *mapping, uint64_t address,
			      int64_t taken);
/* Call between walks. Empties the caches if they have grown too large. */
void fs_dotnet_trim(struct dotnet *process);
void fs_dotnet_forget(struct dotnet *process);

/* step.c */
fs_step_fn fs_dotnet_step;

/* application.c */
void fs_dotnet_describe(void *state, const struct fs_target *target, struct fs_application *application);
/* The assembly that the process was started with; NULL if it cannot be told. */
struct loaded *fs_dotnet_entry_assembly(struct dotnet *process, const char *program, int64_t since);

/* exceptions.c: the exception that a thread is throwing or handling. */

/* The object's address; 0 if there is none. */
uint64_t fs_dotnet_current_exception(struct dotnet *process, pid_t inner_tid);
bool fs_dotnet_put_type(struct dotnet *process, uint64_t type, struct fs_buffer *out);
/* Replaces the process's exceptions with that one and its inner ones. */
void fs_dotnet_read_exceptions(struct dotnet *process, uint64_t outermost);

/* deaths.c */
const char *fs_dotnet_classify(void *state, const struct fs_death *death);
void fs_dotnet_mark_machinery(void *state, struct fs_walk *walk);

/* throws.c */
extern const struct fs_throw_ops fs_dotnet_throws;

/* preserve.c */
void fs_dotnet_preserve(const struct fs_dying *dying, const struct fs_keeping *keeping);
