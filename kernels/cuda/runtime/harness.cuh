// Runs one case of any kernel: reads case.bin, and writes frames.csv, states.bin and run.json.
// The kernel shares this process, so the harness catches its mistakes but cannot contain malice.
#ifndef WEATHERPROOF_HARNESS_CUH
#define WEATHERPROOF_HARNESS_CUH

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "host.cuh"

namespace weatherproof::harness {

struct EntryPoints {
  int (*initialise)(void**, const Index*, const Index*, const double*, const double*);
  int (*import_state)(void*, Index, const double*);
  int (*advance)(void*, Index, Index*, double*, double*, double);
  int (*export_state)(void*, Index, double*);
  int (*finalise)(void*);
  Index (*bytes_moved)(void*);
};

struct Case {
  char magic[8];
  Index cells[3], steps, every, capture, adaptive, arguments, results, columns, letters;
  double dt, until;
};

struct Moment {
  Index done;
  double time, dt;
};

inline char device_name[sizeof(cudaDeviceProp::name)] = "";
inline char device_facts[512] = "no device";

[[noreturn]] inline void give_up(const char* reason) {
  fprintf(stderr, "%s\n", reason);
  exit(3);
}

inline void require(cudaError_t status) {
  if (status == cudaSuccess) return;
  fprintf(stderr, "%s: %s (%s)\n", cudaGetErrorName(status), cudaGetErrorString(status),
          device_facts);
  exit(3);
}

// Lets through 0 and the number of a guard.
inline int survive(int status) {
  if (status == NO_MEMORY) require(cudaErrorMemoryAllocation);
  if (status < 0) require(cudaError_t(CUDA_FAILED - status));
  return status;
}

// A scheduler hides all devices but those of this job, so the current one is ours.
inline void meet_device() {
  int number = 0;
  cudaDeviceProp device{};
  require(cudaGetDevice(&number));
  require(cudaGetDeviceProperties(&device, number));
  // The name goes into JSON.
  for (size_t at = 0; at + 1 < sizeof device_name && device.name[at]; ++at) {
    const char letter = device.name[at];
    device_name[at] = letter < ' ' || letter > '~' || letter == '"' || letter == '\\' ? '?' : letter;
  }
  const int used = snprintf(device_facts, sizeof device_facts, "%s, sm_%d%d", device_name,
                            device.major, device.minor);
  size_t available = 0, total = 0;
  require(cudaMemGetInfo(&available, &total));
  snprintf(device_facts + used, sizeof device_facts - used, ", %zu of %zu MiB free at the start",
           available >> 20, total >> 20);
}

template <class Value>
Value* allocate(Index count) {
  void* values = calloc(size_t(count) + 1, sizeof(Value));
  if (values == nullptr) give_up("the host has too little memory for the case");
  return static_cast<Value*>(values);
}

// The harness, its files and the monitors are in double precision. These let it drive a kernel in
// single precision. What it imports is on the host; where it exports to may be on the device.
template <class To, class From>
To* converted(const From* values, Index count) {
  To* others = allocate<To>(count);
  for (Index at = 0; at < count; ++at) others[at] = To(values[at]);
  return others;
}

template <auto narrow>
int widened_initialise(void** handle, const Index* cells, const Index* counts,
                       const double* scalars, const double* constants) {
  float* numbers = converted<float>(scalars, counts[0]);
  float* fields = converted<float>(constants, counts[1]);
  const int status = narrow(handle, cells, counts, numbers, fields);
  free(numbers);
  free(fields);
  return status;
}

template <auto narrow>
int widened_import_state(void* handle, Index length, const double* values) {
  float* state = converted<float>(values, length);
  const int status = narrow(handle, length, state);
  free(state);
  return status;
}

template <auto narrow>
int widened_export_state(void* handle, Index length, double* values) {
  float* state = allocate<float>(length);
  const int status = narrow(handle, length, state);
  double* wide = converted<double>(state, length);
  if (status == 0) require(cudaMemcpy(values, wide, sizeof(double) * length, cudaMemcpyDefault));
  free(state);
  free(wide);
  return status;
}

inline FILE* open_file(const char* name, const char* mode) {
  FILE* file = fopen(name, mode);
  if (file == nullptr) {
    perror(name);
    exit(3);
  }
  return file;
}

template <class Value>
void read_values(FILE* input, Value* values, Index count) {
  if (fread(values, sizeof(Value), count, input) != size_t(count)) give_up("case.bin is cut short");
}

[[noreturn]] inline void give_up_writing() {
  perror("the results could not be written");
  exit(3);
}

inline void flush(FILE* file) {
  if (fflush(file) != 0 || ferror(file)) give_up_writing();
}

inline void close_file(FILE* file) {
  flush(file);
  if (fclose(file) != 0) give_up_writing();
}

inline double seconds_now() {
  timespec now{};
  if (clock_gettime(CLOCK_MONOTONIC, &now) != 0) give_up("the clock could not be read");
  return double(now.tv_sec) + 1e-9 * double(now.tv_nsec);
}

inline void* start(const EntryPoints& kernel, FILE* input, const Index* cells) {
  Index counts[2];
  read_values(input, counts, 2);
  double* values = allocate<double>(counts[0] + counts[1]);
  read_values(input, values, counts[0] + counts[1]);
  void* handle = nullptr;
  survive(kernel.initialise(&handle, cells, counts, values, values + counts[0]));
  free(values);
  return handle;
}

// The monitors get a copy of the clock, so that measuring cannot move it.
inline void measure(const EntryPoints& monitors, void* handle, const Case& run, const double* state,
                    Moment now, double* readings) {
  survive(monitors.import_state(handle, run.results, state));
  if (survive(monitors.advance(handle, 1, &now.done, &now.time, &now.dt, now.time)) != 0) {
    give_up("the monitors failed");
  }
  survive(monitors.export_state(handle, run.columns, readings));
}

inline void report(double seconds, Index bytes_moved) {
  FILE* output = open_file("run.json", "w");
  fprintf(output, "{\"run_version\": 1, \"seconds\": %.8e, \"threads\": 1, ", seconds);
  fprintf(output, "\"device\": \"%s\", \"bytes_moved\": %lld}\n", device_name, bytes_moved);
  close_file(output);
}

// A problem has monitors, which are a second kernel from its state to a few numbers. The state
// goes to them within the device, and comes to the host only at the frames that are captured.
inline int serve(const EntryPoints& kernel, const EntryPoints* monitors = nullptr) {
  FILE* input = open_file("case.bin", "rb");
  Case run;
  read_values(input, &run, 1);
  if (memcmp(run.magic, "WPCASE01", 8) != 0) give_up("case.bin is not a case of version 1");
  meet_device();
  char* heading = allocate<char>(run.letters);
  double* values = allocate<double>(run.arguments > run.results ? run.arguments : run.results);
  double* readings = allocate<double>(run.columns);
  read_values(input, heading, run.letters);
  read_values(input, values, run.arguments);
  void* handle = start(kernel, input, run.cells);
  void* watcher = monitors ? start(*monitors, input, run.cells) : nullptr;
  fclose(input);
  survive(kernel.import_state(handle, run.arguments, values));
  double* watched = nullptr;
  if (monitors) require(cudaMalloc(&watched, sizeof(double) * run.results));

  // In append mode, so that a line which a kernel has added is never written over.
  close_file(open_file("frames.csv", "w"));
  FILE *frames = open_file("frames.csv", "a"), *states = open_file("states.bin", "wb");
  fprintf(frames, "# weatherproof frames 1\n%s\n", heading);
  Moment now{0, 0.0, run.dt};
  double seconds = 0.0;
  int status = 0;
  for (Index frame = 0;; ++frame) {
    const bool last = status != 0 || now.done >= run.steps || (run.adaptive && now.time >= run.until);
    if (monitors) {
      survive(kernel.export_state(handle, run.results, watched));
      measure(*monitors, watcher, run, watched, now, readings);
    }
    if (last || (run.capture > 0 && frame % run.capture == 0)) {
      survive(kernel.export_state(handle, run.results, values));
      fwrite(&now, sizeof now, 1, states);
      fwrite(values, sizeof(double), run.results, states);
      flush(states);
    }
    fprintf(frames, "%lld,%lld,%d,%.16e,%.16e", frame, now.done, status, now.time, now.dt);
    for (Index column = 0; column < run.columns; ++column) fprintf(frames, ",%.16e", readings[column]);
    fputc('\n', frames);
    flush(frames);
    if (last) break;

    const Index left = run.steps - now.done, steps = left < run.every ? left : run.every;
    const double started = seconds_now();
    status = survive(kernel.advance(handle, steps, &now.done, &now.time, &now.dt, run.until));
    seconds += seconds_now() - started;
  }
  close_file(frames);
  close_file(states);

  const Index bytes_moved = kernel.bytes_moved(handle);
  survive(kernel.finalise(handle));
  if (monitors) survive(monitors->finalise(watcher));
  require(cudaFree(watched));
  free(heading);
  free(values);
  free(readings);
  report(seconds, bytes_moved);
  return 0;
}

}  // namespace weatherproof::harness

#endif
