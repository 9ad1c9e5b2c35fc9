#include "tests/fuzz/scenes.h"

#include "agent/capture/last_words.h"
#include "agent/capture/registers_x86_64.h"
#include "agent/capture/stacks.h"
#include "agent/crash/report.h"
#include "agent/heap/graph.h"
#include "agent/runtime/native/native.h"
#include "agent/runtime/perfmap/map.h"
#include "tests/fuzz/damage.h"

#define DEATHS "live/scenes/*.capture"
#define HEAPS "live/heaps/*.core"
/* No process has this address. The registers of a walk are read from there, and so can be patched. */
#define REGISTERS (UINT64_C(1) << 63)

enum {
	SCENES_MAX = 48,
	THREADS_MAX = 4,
};

static struct scene {
	struct fs_modules *modules;
	struct fs_remains remains;
	struct fs_memory sound, damaged;
	struct fuzz_damage damage;
	struct fs_registers registers;
	struct fs_map symbols;
} * current;

static bool read_sound(const void *context, uint64_t address, void *out, size_t size)
{
	const struct scene *scene = context;
	const struct fs_region registers = { REGISTERS, (const uint8_t *)scene->registers.value,
					     sizeof scene->registers.value };
	return fs_region_read(&registers, address, out, size) ||
	       fs_memory_read(&scene->sound, address, out, size);
}

// NOLINTBEGIN(clang-diagnostic-reserved-*): the linker's --wrap sets these names
__typeof__(fs_walk) __real_fs_walk, __wrap_fs_walk;
__typeof__(fs_remains_memory) __real_fs_remains_memory, __wrap_fs_remains_memory;

struct fs_error *__wrap_fs_walk(struct fs_walk *walk, const struct fs_walk_input *input)
{
	struct fs_walk_input changed = *input;
	changed.memory = &current->damaged;
	current->registers = input->registers;
	fs_memory_read(changed.memory, REGISTERS, changed.registers.value, sizeof changed.registers.value);
	return __real_fs_walk(walk, &changed);
}

struct fs_memory __wrap_fs_remains_memory(const struct fs_remains *remains)
{
	return current->damaged.read ? current->damaged : __real_fs_remains_memory(remains);
}
// NOLINTEND(clang-diagnostic-reserved-*)

/* Its mapped files are found again under our root, and its perf map lies beside it. */
static void open_capture(struct scene *scene, const char *path)
{
	FS_AUTO(buffer) struct fs_buffer capture = { 0 };
	fuzz_load(path, &capture);
	struct fs_descriptors files = { { fuzz_descriptor(capture.data, capture.size) }, 1 };
	struct fs_reader reader = { .data = capture.data, .size = capture.size };
	for (struct fs_capture_section section;
	     fs_reader_copy(&reader, &section, sizeof section) && fs_reader_bytes(&reader, section.size);) {
		if (section.kind == FS_CAPTURE_ROOT)
			files.fds[files.count++] = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
		else if (section.kind == FS_CAPTURE_FILE)
			files.fds[files.count++] =
				section.address == fs_capture_path_key(FS_PERF_MAP_PATTERN)
					? open(fs_arena_printf(&fuzz_arena, "%s.map", path),
					       O_RDONLY | O_CLOEXEC)
					: -1;
	}
	fuzz_ok(fs_remains_open(&scene->remains, &files, scene->modules));
}

static void open_core(struct scene *scene, const char *path)
{
	fuzz_ok(fs_remains_open_core(&scene->remains, path,
				     &(struct fs_core_options){ .cancel = -1, .executable = "" },
				     scene->modules));
}

static void run_scene(struct scene *all, const char *pattern,
		      void (*open_scene)(struct scene *, const char *), void (*exercise)(struct scene *),
		      const uint8_t *data, size_t size)
{
	static const struct fs_strings no_debug_dirs;
	static struct fs_modules *modules;
	if (!size || data[0] >= SCENES_MAX)
		return;
	struct scene *scene = current = &all[data[0]];
	if (!modules) {
		fuzz_ok(fs_modules_new(&no_debug_dirs, &modules));
		fs_modules_set_detail(modules, FS_DETAIL_SYMBOLS);
	}
	if (!scene->modules) {
		char **paths = fuzz_material(pattern);
		for (size_t i = 0; *paths && i < data[0]; i++)
			paths++;
		if (!*paths)
			return;
		scene->modules = modules;
		open_scene(scene, *paths);
		scene->remains.threads.count = FS_MIN(scene->remains.threads.count, THREADS_MAX);
		scene->sound = scene->remains.space.memory;
		scene->damage = (struct fuzz_damage){ .read = read_sound, .context = scene };
		scene->damaged = (struct fs_memory){ .read = fuzz_damage_read, .context = &scene->damage };
		scene->remains.space.memory = scene->damaged;
		exercise(scene);
	}
	fuzz_damage_plan(&scene->damage, data + 1, size - 1);
	exercise(scene);
}

static void sow_scenes(const char *pattern)
{
	char **paths = fuzz_material(pattern);
	for (size_t i = 0; paths[i] && i < SCENES_MAX; i++)
		fuzz_seed_after(i, "", 0);
}

static void detect_anew(struct fs_remains *remains)
{
	fs_runtimes_fini(&remains->runtimes);
	remains->runtimes = (struct fs_runtimes){ 0 };
	fuzz_ok(fs_runtimes_update(&remains->runtimes, fs_runtime_table, &remains->target, &remains->space));
}

static int open_file(const struct fs_dying *dying FS_UNUSED, const struct fs_proc_mapping *mapping)
{
	return current->remains.space.open_mapped(&current->remains, mapping);
}

/* Remembered, as a search takes longer than all the rest. */
static uint64_t find_symbol(const struct fs_dying *dying FS_UNUSED, const struct fs_proc_mapping *mapping,
			    const char *name)
{
	const char *key = fs_arena_printf(&fuzz_arena, "%" PRIx64 " %s", mapping->start, name);
	const struct fs_mapping *code = fs_target_find(&current->remains.target, mapping->start);
	bool is_new = false;
	uint64_t *address = fs_map_put(&current->symbols, key, strlen(key), sizeof *address, &is_new);
	fuzz_require(address);
	if (is_new && code && code->has_bias && (*address = fs_symbol_address(code->module->elf, name)))
		*address += code->bias;
	return *address;
}

/* As the tracer does at a tripwire and at the exit. */
static void judge_exit(struct scene *scene, const struct fs_dying *dying)
{
	const struct fs_remains *remains = &scene->remains;
	const struct fs_exit_scene held = { &remains->target, &scene->damaged, &dying->registers,
					    dying->thread_pointer, true };
	for (size_t i = 0; i < FS_RUNTIMES_MAX; i++) {
		const struct fs_runtime_ops *runtime = remains->runtimes.found[i];
		if (!runtime || !runtime->exits || !fs_exit_is_of(&dying->exit, runtime->name))
			continue;
		struct fs_pass pass = dying->exit.pass;
		if (dying->exit.is_pass && runtime->exits->on_pass)
			runtime->exits->on_pass(remains->runtimes.states[i], &held, pass.tripwire,
						&pass.note);
		runtime->exits->judge(remains->runtimes.states[i], &held, 1, &pass, dying->exit.is_pass);
	}
}

/* The space of a capture that is being written gives no descriptors, so nobody closes any. */
static int keep_mapped(void *context FS_UNUSED, const struct fs_proc_mapping *mapping FS_UNUSED)
{
	return -1;
}

static int keep_path(void *context FS_UNUSED, const char *path FS_UNUSED)
{
	return -1;
}

static enum fs_own_file keep_own(void *context FS_UNUSED, const char *pattern FS_UNUSED, int *ret_fd)
{
	*ret_fd = -1;
	return FS_OWN_FILE_FOUND;
}

static void hold(struct scene *scene)
{
	struct fs_remains *remains = &scene->remains;
	struct fs_held_process held = { .proc = -1, .process = remains->process };
	held.threads.items = remains->threads.items;
	struct fs_dying dying = fs_dying_of(&held, NULL, &remains->mappings);
	dying.memory = scene->damaged;
	dying.find_symbol = find_symbol;
	dying.open_file = open_file;
	held.process.last_words = (struct fs_last_words){ 0 };
	fs_last_words_read(&held, &dying);
	judge_exit(scene, &dying);

	struct fs_span spans[FS_STACK_SPANS];
	fs_stack_spans(&remains->mappings, &remains->threads.items[0].registers, false, -1, spans);
	struct fs_span stack = spans[FS_STACK_SPANS - 1];
	struct fs_space space = remains->space;
	space.open_mapped = keep_mapped;
	space.open_path = keep_path;
	space.open_own = keep_own;
	const struct fs_keeping keeping = { .space = &space,
					    .stacks = &stack,
					    .addresses = &dying.registers.value[FS_REGISTER_IP],
					    .stack_count = 1,
					    .address_count = 1,
					    .thread_pointers = &dying.thread_pointer,
					    .inner_tid = remains->process.inner_tid };
	for (const struct fs_runtime_ops *const *runtime = fs_runtime_table; *runtime; runtime++)
		if ((*runtime)->preserve)
			(*runtime)->preserve(&dying, &keeping);
}

static void exercise_death(struct scene *scene)
{
	struct fs_remains *remains = &scene->remains;
	Fs__Crash *crash;
	detect_anew(remains);
	hold(scene);
	fs_runtimes_describe(&remains->runtimes, &remains->target, &(struct fs_application){ 0 });
	fs_failed(fs_crash_report(&fuzz_arena, remains, 0, &crash));
}

void fuzz_run_death(const uint8_t *data, size_t size)
{
	static struct scene scenes[SCENES_MAX];
	run_scene(scenes, DEATHS, open_capture, exercise_death, data, size);
}

void fuzz_sow_deaths(void)
{
	sow_scenes(DEATHS);
}

static struct fs_error *read_heap(const struct fs_heap_ops *ops, void *reader, struct fs_heap *heap)
{
	FS_AUTO(graph) struct fs_graph graph = { 0 };
	FS_TRY(ops->rehearse(reader, &(int64_t){ 0 }));
	fs_heap_clear(heap);
	FS_TRY(ops->check_moment ? ops->check_moment(reader) : NULL);
	FS_TRY(ops->read(reader));
	if (heap->is_full)
		return NULL;
	for (size_t i = 0; i < heap->objects.count; i += 1 + heap->objects.count / 8) {
		FS_AUTO(array) fs_heap_values values = { 0 };
		FS_TRY(ops->show(reader, i, 16, &values, &(uint64_t){ 0 }));
	}
	for (size_t i = 0; i < FS_MIN(heap->types.count, 16); i++)
		FS_TRY(heap->types.items[i].name ? NULL : ops->name_type(reader, i));
	FS_TRY(fs_graph_seal(&graph, heap));
	for (size_t i = 0; i < heap->roots.count; i += 1 + heap->roots.count / 4)
		FS_TRY(ops->explain(reader, &heap->roots.items[i], NULL, NULL,
				    &(struct fs_heap_holding){ 0 }));
	return NULL;
}

static void exercise_heap(struct scene *scene)
{
	struct fs_remains *remains = &scene->remains;
	struct fs_heap_thread threads[THREADS_MAX];
	struct fs_heap_subject subject = { .target = &remains->target,
					   .space = &remains->space,
					   .memory = scene->damaged,
					   .proc = -1,
					   .threads = threads,
					   .deadline = FS_NEVER };
	FS_ARRAY_EACH(thread, &remains->threads) {
		struct fs_span spans[FS_STACK_SPANS];
		fs_stack_spans(&remains->mappings, &thread->registers, thread->tid == remains->process.pid,
			       -1, spans);
		threads[subject.thread_count++] =
			(struct fs_heap_thread){ thread->tid, thread->tid, &thread->registers,
						 spans[FS_STACK_SPANS - 1].start,
						 spans[FS_STACK_SPANS - 1].end };
	}
	const struct fs_heap_ops *ops = fs_native_runtime.heap;
	for (size_t i = 0; i < FS_RUNTIMES_MAX; i++)
		if (remains->runtimes.found[i] == &fs_native_runtime)
			subject.state = remains->runtimes.states[i];
	FS_AUTO(heap) struct fs_heap heap = { .depth = FS_HEAP_GRAPH, .allowance.limit = 256 * FS_MIB };
	void *reader = NULL;
	FS_AUTO(error)
	struct fs_error *error = ops->open(&subject, &heap, &reader) ?: read_heap(ops, reader, &heap);
	if (!scene->damage.has_learnt)
		fuzz_ok(fs_take(error));
	if (reader)
		ops->close(reader);
}

void fuzz_run_heap(const uint8_t *data, size_t size)
{
	static struct scene scenes[SCENES_MAX];
	run_scene(scenes, HEAPS, open_core, exercise_heap, data, size);
}

void fuzz_sow_heaps(void)
{
	sow_scenes(HEAPS);
}
