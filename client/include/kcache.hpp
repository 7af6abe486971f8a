/*
 * libkcache for C++17: owners, exceptions and checked launches over kcache.h, which documents what
 * each call does. It needs no CUDA header.
 *
 * Owners can be moved and not copied, and may be destroyed in any order: a function keeps its
 * instance alive, and a queue or a buffer its gpu. A call that returns a view into its object is
 * deleted for temporaries. An object that has been moved from throws when it is used.
 */
#ifndef KCACHE_HPP
#define KCACHE_HPP

#if __cplusplus < 201703L
#error "kcache.hpp needs C++17; pass -std=c++17, or use kcache.h"
#endif

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <iterator>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "kcache.h"

namespace kcache {

/* ---- Errors ---- */

/* what() is one sentence that names the cause. */
class KCACHE_API error : public std::runtime_error {
public:
    error(kcache_code code, const std::string &message, std::string log = {})
        : std::runtime_error(message), code_(code),
          log_(std::make_shared<const std::string>(std::move(log))) {}
    explicit error(const kcache_error &from)
        : error(from.code, from.message, std::string(from.log, from.log_size)) {}
    /* With no move, an error never loses its log. */
    error(const error &) = default;
    error &operator=(const error &) = default;

    kcache_code code() const noexcept { return code_; }
    /* The compiler's log, a fault's text, or "". */
    const std::string &log() const noexcept { return *log_; }

private:
    kcache_code code_;
    std::shared_ptr<const std::string> log_; /* shared, as copying an exception must not throw */
};

/* Throws if a function of kcache.h has just failed on this thread. */
inline void check(kcache_code code) {
    if (code != KCACHE_OK)
        throw error(*kcache_last_error());
}

namespace detail {

template <auto free_function> struct free_with {
    template <class T> void operator()(T *object) const noexcept { free_function(object); }
};

inline void free_text(char *text) {
    std::free(text);
}

template <class T, auto free_function> using unique = std::unique_ptr<T, free_with<free_function>>;

template <class T> T *usable(T *object) {
    if (!object)
        throw error(KCACHE_ERROR_INVALID, "this kcache object has been moved from");
    return object;
}

template <class Pointer> class owner {
public:
    explicit owner(Pointer pointer) noexcept : pointer_(std::move(pointer)) {}
    owner(owner &&) noexcept = default;
    owner &operator=(owner &&) noexcept = default;

    /* For the functions of kcache.h. The object stays this owner's. */
    typename Pointer::element_type *get() const & { return usable(pointer_.get()); }
    void get() const && = delete;

protected:
    ~owner() = default;
    const Pointer &pointer() const noexcept { return pointer_; }

private:
    Pointer pointer_;
};

/* Calls a function of kcache.h whose last parameter receives a new object. */
template <class Pointer, class Function, class... Args>
Pointer create(Function call, Args... args) {
    typename Pointer::pointer object = nullptr;
    check(call(args..., &object));
    return Pointer(object);
}

/* kcache.h would see only the text before a NUL, and so do something else than was asked. */
inline const char *c_str(const std::string &text) {
    if (text.find('\0') != std::string::npos)
        throw error(KCACHE_ERROR_INVALID, "the text that starts with \"" +
                                              text.substr(0, text.find('\0')).substr(0, 40) +
                                              "\" has a NUL in it; remove that");
    return text.c_str();
}

inline const char *c_str_or_null(const std::string &text) {
    return text.empty() ? nullptr : c_str(text);
}

inline std::vector<const char *> c_strs(const std::vector<std::string> &texts) {
    std::vector<const char *> pointers;
    pointers.reserve(texts.size());
    for (const std::string &text : texts)
        pointers.push_back(c_str(text));
    return pointers;
}

/* A parameter that takes a literal without the allocation of a std::string. */
struct c_string {
    c_string(const char *given) noexcept : text(given) {}
    c_string(const std::string &given) : text(c_str(given)) {}
    const char *text;
};

} // namespace detail

/* ---- Compiling ---- */

struct header {
    std::string name, text;
};

struct link_input {
    std::string name, data;
};

/* As kcache_request, but it owns its texts. An empty `name` or `arch` stands for NULL. */
struct request {
    std::string source{}, name{}, arch{};
    std::vector<std::string> options{};
    std::vector<header> headers{};
    std::vector<std::string> kernels{};
    std::vector<link_input> links{};
    std::vector<std::string> any_names{};
    std::uint64_t flags = 0;
};

namespace detail {

/* The arrays that a kcache_request points at. They borrow the request's texts. */
class request_arrays {
public:
    explicit request_arrays(const request &from)
        : from_(&from), options_(c_strs(from.options)), kernels_(c_strs(from.kernels)),
          any_names_(c_strs(from.any_names)) {
        for (const header &item : from.headers)
            headers_.push_back({c_str(item.name), c_str(item.text)});
        for (const link_input &item : from.links)
            links_.push_back({c_str(item.name), item.data.data(), item.data.size()});
    }

    kcache_request to_c() const {
        kcache_request out = KCACHE_REQUEST_INIT;
        out.source = from_->source.empty() && !links_.empty() ? nullptr : from_->source.c_str();
        out.source_size = from_->source.size();
        out.name = c_str_or_null(from_->name);
        out.arch = c_str_or_null(from_->arch);
        out.options = options_.data();
        out.option_count = options_.size();
        out.headers = headers_.data();
        out.header_count = headers_.size();
        out.kernels = kernels_.data();
        out.kernel_count = kernels_.size();
        out.links = links_.data();
        out.link_count = links_.size();
        out.any_names = any_names_.data();
        out.any_name_count = any_names_.size();
        out.flags = from_->flags;
        return out;
    }

private:
    const request *from_;
    std::vector<const char *> options_, kernels_, any_names_;
    std::vector<kcache_header> headers_;
    std::vector<kcache_link_input> links_;
};

using module_pointer = unique<kcache_module, kcache_module_free>;

} // namespace detail

/* No line below starts with this class's bare name, which C++20 would take for a directive. */
class module : public detail::owner<detail::module_pointer> {
public:
    using owner::owner;

    std::string id() const { return kcache_module_id(get()); }
    std::string arch() const { return kcache_module_arch(get()); }
    kcache_origin origin() const { return kcache_module_origin(get()); }
    double compile_seconds() const { return kcache_module_compile_seconds(get()); }
    std::string explanation() const { return kcache_module_explanation(get()); }

    std::string log() const {
        std::size_t size = 0;
        const char *text = kcache_module_log(get(), &size);
        return {text, size};
    }

    /* Empty if the compile gave no such output. */
    std::string_view output(kcache_output which) const & {
        std::size_t size = 0;
        const void *bytes = kcache_module_output(get(), which, &size);
        return bytes ? std::string_view(static_cast<const char *>(bytes), size) : "";
    }
    std::string_view cubin() const & { return output(KCACHE_OUTPUT_CUBIN); }
    std::string_view ptx() const & { return output(KCACHE_OUTPUT_PTX); }

    const kcache_kernel &kernel(detail::c_string name) const & {
        const kcache_kernel *found = nullptr;
        check(kcache_module_find_kernel(get(), name.text, &found));
        return *found;
    }

    std::vector<kcache_kernel> kernels() const & {
        std::vector<kcache_kernel> all(kcache_module_kernel_count(get()));
        for (std::size_t i = 0; i < all.size(); i++)
            all[i] = *kcache_module_kernel(get(), i);
        return all;
    }

    void output(kcache_output) const && = delete;
    void cubin() const && = delete;
    void ptx() const && = delete;
    void kernel(detail::c_string) const && = delete;
    void kernels() const && = delete;
};

/* What client::compile_many gives for one request: a module or an error. */
class outcome {
public:
    explicit outcome(kcache::module compiled) : module_(std::move(compiled)) {}
    explicit outcome(const error &failure) : failure_(failure) {}

    explicit operator bool() const noexcept { return !failure_; }
    std::optional<error> failure() const { return failure_; }

    /* These throw the request's error. */
    const kcache::module &value() const & {
        if (failure_)
            throw error(*failure_);
        return *module_;
    }
    kcache::module value() && {
        if (failure_)
            throw error(*failure_);
        return std::move(*module_);
    }

private:
    std::optional<kcache::module> module_;
    std::optional<error> failure_;
};

/* ---- Keyed results ---- */

struct key {
    std::string bytes{}, name{}, arch{};
};

struct blob {
    std::string name, data;
};

namespace detail {

inline std::vector<kcache_blob> c_blobs(const std::vector<blob> &blobs) {
    std::vector<kcache_blob> views;
    views.reserve(blobs.size());
    for (const blob &item : blobs)
        views.push_back({c_str(item.name), item.data.data(), item.data.size()});
    return views;
}

using result_pointer = unique<kcache_result, kcache_result_free>;
using lease_pointer = unique<kcache_lease, kcache_lease_free>;
using listing_pointer = unique<kcache_listing, kcache_listing_free>;

} // namespace detail

/* Named blobs, from the cache or just made. */
class result {
public:
    explicit result(detail::result_pointer found) : found_(std::move(found)) {
        while (const kcache_blob *next = kcache_result_blob(found_.get(), blobs_.size()))
            blobs_.push_back(*next);
    }
    result(std::vector<blob> made, std::optional<error> cache_error)
        : made_(std::move(made)), blobs_(detail::c_blobs(made_)),
          cache_error_(std::move(cache_error)) {}

    kcache_origin origin() const {
        return found_ ? kcache_result_origin(found_.get()) : KCACHE_ORIGIN_COMPILED;
    }

    /* Why client::get_or_make could not use the cache, if it could not. */
    std::optional<error> cache_error() const { return cache_error_; }

    /* In the order of the put. */
    const std::vector<kcache_blob> &blobs() const & { return blobs_; }

    std::string_view at(std::string_view name) const & {
        for (const kcache_blob &item : blobs_) {
            if (name == item.name)
                return {static_cast<const char *>(item.data), item.size};
        }
        throw error(KCACHE_ERROR_NOT_FOUND,
                    "the result has no blob named \"" + std::string(name) + "\"");
    }

    void blobs() const && = delete;
    void at(std::string_view) const && = delete;

private:
    detail::result_pointer found_;
    std::vector<blob> made_;
    std::vector<kcache_blob> blobs_; /* points into one of the two above */
    std::optional<error> cache_error_;
};

/* If it is destroyed without a put, the next waiter gets the lease. */
class lease : public detail::owner<detail::lease_pointer> {
public:
    using owner::owner;

    void put(const std::vector<blob> &blobs) const {
        check(kcache_put(get(), detail::c_blobs(blobs).data(), blobs.size()));
    }
};

/* ---- The client ---- */

/* A range of kcache_entry. */
class listing {
public:
    explicit listing(detail::listing_pointer owned) : owned_(std::move(owned)) {
        while (const kcache_entry *next = kcache_listing_entry(owned_.get(), entries_.size()))
            entries_.push_back(*next);
    }

    std::size_t size() const noexcept { return entries_.size(); }
    const kcache_entry *begin() const &noexcept { return entries_.data(); }
    const kcache_entry *end() const &noexcept { return entries_.data() + entries_.size(); }
    void begin() const && = delete;
    void end() const && = delete;

private:
    detail::listing_pointer owned_;
    std::vector<kcache_entry> entries_; /* copies, as the library's struct may be longer */
};

/* As kcache_connect_options. An empty text stands for NULL. */
struct connect_options {
    std::string socket_path{};
    std::uint32_t timeout_ms = 0, flags = 0;
    std::string frozen_folders{};
};

class client : public detail::owner<detail::unique<kcache_client, kcache_disconnect>> {
public:
    client() : client(connect_options{}) {}
    explicit client(const connect_options &options) : owner(connect(options)) {}

    [[nodiscard]] kcache::module compile(const request &wanted) const {
        detail::request_arrays arrays(wanted);
        kcache_request c_request = arrays.to_c();
        return kcache::module(
            detail::create<detail::module_pointer>(kcache_compile, get(), &c_request));
    }

    /* A template, so that compile({source, name}) is not ambiguous. */
    template <class Text,
              std::enable_if_t<std::is_convertible_v<const Text &, std::string_view>, int> = 0>
    [[nodiscard]] kcache::module compile(const Text &source) const {
        return compile(request{std::string(std::string_view(source))});
    }

    /* Gives an outcome for each request. A request that fails does not make this call throw. */
    [[nodiscard]] std::vector<outcome> compile_many(const std::vector<request> &requests) const {
        const std::size_t count = requests.size();
        std::vector<detail::request_arrays> arrays(requests.begin(), requests.end());
        std::vector<kcache_request> c_requests(count);
        for (std::size_t i = 0; i < count; i++)
            c_requests[i] = arrays[i].to_c();
        batch replies(count);
        kcache_code code = kcache_compile_many(get(), c_requests.data(), count,
                                               replies.modules.data(), replies.errors.data());
        if (count > 0 && !replies.modules[0] && !replies.errors[0]) /* refused as a whole */
            check(code);
        std::vector<outcome> outcomes;
        outcomes.reserve(count);
        for (std::size_t i = 0; i < count; i++) {
            if (replies.errors[i])
                outcomes.emplace_back(error(*replies.errors[i]));
            else
                outcomes.emplace_back(kcache::module(
                    detail::module_pointer(std::exchange(replies.modules[i], nullptr))));
        }
        return outcomes;
    }

    [[nodiscard]] kcache::module open(detail::c_string id) const {
        return kcache::module(detail::create<detail::module_pointer>(kcache_open, get(), id.text));
    }

    [[nodiscard]] kcache::module import_image(detail::c_string name, std::string_view image) const {
        kcache_link_input input = {name.text, image.data(), image.size()};
        return kcache::module(detail::create<detail::module_pointer>(kcache_import, get(), &input));
    }

    [[nodiscard]] std::variant<result, lease> lookup(const key &wanted) const {
        kcache_key c_key = KCACHE_KEY_INIT;
        c_key.bytes = wanted.bytes.data();
        c_key.byte_count = wanted.bytes.size();
        c_key.name = detail::c_str_or_null(wanted.name);
        c_key.arch = detail::c_str_or_null(wanted.arch);
        kcache_result *found = nullptr;
        kcache_lease *leased = nullptr;
        check(kcache_lookup(get(), &c_key, &found, &leased));
        if (found)
            return result(detail::result_pointer(found));
        return lease(detail::lease_pointer(leased));
    }

    /*
     * Gives the key's result. On a miss it calls `make`, which returns a std::vector<blob>, while
     * other lookups of the key wait. If the cache fails, the blobs are made all the same, and the
     * result says why. Only a wrong argument, an interruption, or `make` itself throws.
     */
    template <class Make> [[nodiscard]] result get_or_make(const key &wanted, Make &&make) const {
        std::optional<lease> held;
        std::optional<error> cache_error;
        try {
            std::variant<result, lease> found = lookup(wanted);
            if (result *hit = std::get_if<result>(&found))
                return std::move(*hit);
            held = std::get<lease>(std::move(found));
        } catch (const error &failure) {
            cache_error = tolerated(failure);
        }
        std::vector<blob> made = std::forward<Make>(make)();
        try {
            if (held)
                held->put(made);
        } catch (const error &failure) {
            cache_error = tolerated(failure);
        }
        return {std::move(made), std::move(cache_error)};
    }

    /* `name` is a glob. An empty name and a `limit` of 0 leave nothing out. */
    [[nodiscard]] listing list(const std::string &name = {}, std::size_t limit = 0) const {
        kcache_list_options options = KCACHE_LIST_OPTIONS_INIT;
        options.name = detail::c_str_or_null(name);
        options.limit = limit;
        return listing(detail::create<detail::listing_pointer>(kcache_list, get(), &options));
    }

    /* As JSON. */
    std::string status() const {
        return detail::create<detail::unique<char, detail::free_text>>(kcache_status, get()).get();
    }

private:
    using client_pointer = detail::unique<kcache_client, kcache_disconnect>;

    /* Owns what kcache_compile_many gives, until the outcomes do. */
    struct batch {
        explicit batch(std::size_t count) : modules(count), errors(count) {}
        batch(const batch &) = delete;
        batch &operator=(const batch &) = delete;
        ~batch() {
            for (std::size_t i = 0; i < modules.size(); i++) {
                kcache_module_free(modules[i]);
                kcache_error_free(errors[i]);
            }
        }
        std::vector<kcache_module *> modules;
        std::vector<kcache_error *> errors;
    };

    static client_pointer connect(const connect_options &from) {
        kcache_connect_options options = KCACHE_CONNECT_OPTIONS_INIT;
        options.socket_path = detail::c_str_or_null(from.socket_path);
        options.timeout_ms = from.timeout_ms;
        options.flags = from.flags;
        options.frozen_folders = detail::c_str_or_null(from.frozen_folders);
        return detail::create<client_pointer>(kcache_connect, &options);
    }

    static error tolerated(const error &failure) {
        if (failure.code() == KCACHE_ERROR_INVALID || failure.code() == KCACHE_ERROR_INTERRUPTED)
            throw error(failure);
        return failure;
    }
};

/* ---- What both kinds of launch share ---- */

/* The sides of a grid, a block or a cluster: up to three integers of any type, or CUDA's dim3. */
struct dim {
    template <class X = int, class Y = int, class Z = int,
              std::enable_if_t<
                  std::is_integral_v<X> && std::is_integral_v<Y> && std::is_integral_v<Z>, int> = 0>
    dim(X width = 1, Y height = 1, Z depth = 1) : x(side(width)), y(side(height)), z(side(depth)) {}
    template <class Dim3, class = decltype(std::declval<const Dim3 &>().z)>
    dim(const Dim3 &from) : dim(from.x, from.y, from.z) {}

    std::uint32_t x, y, z;

private:
    template <class Integer> static std::uint32_t side(Integer value) {
        if (static_cast<std::uint64_t>(value) > UINT32_MAX) /* as is any negative value */
            throw error(KCACHE_ERROR_INVALID,
                        "a grid or a block cannot have a side of " + std::to_string(value));
        return static_cast<std::uint32_t>(value);
    }
};

template <class T> class buffer;

namespace detail {

inline void set_sides(std::uint32_t (&sides)[3], const dim &from) noexcept {
    sides[0] = from.x;
    sides[1] = from.y;
    sides[2] = from.z;
}

template <class T> kcache_arg argument(const buffer<T> &) noexcept {
    static_assert(sizeof(T) == 0,
                  "to launch on a kcache::buffer in your own context, pass buffer.map()");
    return {};
}

template <class T> kcache_arg argument(const T &value) noexcept {
    static_assert(std::is_trivially_copyable_v<T>,
                  "a kernel's argument must be trivially copyable");
    static_assert(
        !std::is_array_v<T>,
        "a kernel's argument cannot be an array; pass GPU memory, or a std::array by value");
    return {std::addressof(value),
            sizeof(T)}; // NOLINT(bugprone-sizeof-expression): T may be a pointer
}

} // namespace detail

/* ---- Running in the caller's CUDA context ---- */

struct launch_config {
    dim grid{}, block{};
    std::size_t shared_bytes = 0;
    void *stream = nullptr; /* a CUstream or cudaStream_t */
};

/* A kernel to launch. It can be copied, and keeps its instance loaded. */
class function {
public:
    explicit function(std::shared_ptr<const kcache_function> shared) noexcept
        : shared_(std::move(shared)) {}

    const kcache_function *get() const & { return detail::usable(shared_.get()); }
    const kcache_kernel &kernel() const & { return *kcache_function_kernel(get()); }
    /* The CUfunction. */
    void *handle() const & { return kcache_function_handle(get()); }

    void get() const && = delete;
    void kernel() const && = delete;
    void handle() const && = delete;

    /* Queues a launch, after checking the count and the sizes of the arguments. */
    template <class... Args> void launch(const launch_config &config, const Args &...args) const {
        launch_checked(config, std::array<kcache_arg, sizeof...(Args)>{detail::argument(args)...});
    }

private:
    template <std::size_t count>
    void launch_checked(const launch_config &from,
                        const std::array<kcache_arg, count> &args) const {
        std::array<void *, count> values{};
        const kcache_kernel &target = kernel();
        /* kcache_launch reports a wrong count. */
        for (std::size_t i = 0; count == target.param_count && i != count; i++) {
            if (args[i].size != target.params[i].size)
                throw wrong_size(target, i, args[i].size);
            values[i] = const_cast<void *>(args[i].value);
        }
        kcache_launch_config config = KCACHE_LAUNCH_CONFIG_INIT;
        detail::set_sides(config.grid, from.grid);
        detail::set_sides(config.block, from.block);
        config.shared_bytes = from.shared_bytes;
        config.stream = from.stream;
        check(kcache_launch(get(), &config, values.data(), count));
    }

    static error wrong_size(const kcache_kernel &target, std::size_t index, std::size_t size) {
        return {KCACHE_ERROR_INVALID, "argument " + std::to_string(index + 1) + " of " +
                                          target.signature + " has " + std::to_string(size) +
                                          " bytes, but its parameter has " +
                                          std::to_string(target.params[index].size)};
    }

    std::shared_ptr<const kcache_function> shared_;
};

/* A variable of an instance. */
struct global {
    std::uint64_t address;
    std::size_t size;
};

/* A module in the current context. Keep it, or a function of it, until its launches have finished.
 */
class instance : public detail::owner<std::shared_ptr<kcache_instance>> {
public:
    explicit instance(const kcache::module &loaded, std::uint32_t flags = 0)
        : owner(detail::create<detail::unique<kcache_instance, kcache_unload>>(
              kcache_load, loaded.get(), flags)) {}

    [[nodiscard]] function get_function(detail::c_string name) const {
        const kcache_function *found = nullptr;
        check(kcache_get_function(get(), name.text, &found));
        return function({pointer(), found});
    }

    global get_global(detail::c_string name) const & {
        global found{};
        check(kcache_get_global(get(), name.text, &found.address, &found.size));
        return found;
    }

    /* The CUmodule. */
    void *handle() const & { return kcache_instance_handle(get()); }

    void get_global(detail::c_string) const && = delete;
    void handle() const && = delete;
};

/* ---- Running in the daemon's executor ---- */

class gpu : public detail::owner<std::shared_ptr<kcache_gpu>> {
public:
    explicit gpu(const client &connected, std::uint64_t flags = 0)
        : owner(open(connected, flags)) {}

    void load(const kcache::module &loaded) const { check(kcache_gpu_load(get(), loaded.get())); }
    void unload(const kcache::module &loaded) const {
        check(kcache_gpu_unload(get(), loaded.get()));
    }

    /* What kernels have printed. */
    std::string take_output() const {
        char *text = nullptr;
        std::size_t size = 0;
        check(kcache_gpu_take_output(get(), &text, &size));
        detail::unique<char, detail::free_text> owned(text);
        return {text, size};
    }

private:
    template <class> friend class buffer;
    template <class> friend class host_buffer;
    friend class queue;
    using gpu_pointer = detail::unique<kcache_gpu, kcache_gpu_close>;

    static gpu_pointer open(const client &connected, std::uint64_t flags) {
        kcache_gpu_options options = KCACHE_GPU_OPTIONS_INIT;
        options.flags = flags;
        return detail::create<gpu_pointer>(kcache_gpu_open, connected.get(), &options);
    }
};

namespace detail {

/* These deleters keep the gpu open. Memory that they fail to free is freed when the gpu closes. */
struct free_buffer {
    std::shared_ptr<kcache_gpu> open_gpu;
    std::uint64_t address;
    void operator()(kcache_gpu *from) const noexcept { kcache_free(from, address); }
};

struct free_host_buffer {
    std::shared_ptr<kcache_gpu> open_gpu;
    void operator()(void *memory) const noexcept { kcache_host_free(open_gpu.get(), memory); }
};

struct close_queue {
    std::shared_ptr<kcache_gpu> open_gpu;
    void operator()(kcache_queue *closed) const noexcept { kcache_queue_close(closed); }
};

template <class T> std::size_t bytes_for(std::size_t count) {
    static_assert(std::is_trivially_copyable_v<T>,
                  "a buffer's elements must be trivially copyable");
    if (count > SIZE_MAX / sizeof(T))
        throw error(KCACHE_ERROR_LIMIT,
                    "no memory has room for " + std::to_string(count) + " elements");
    return count * sizeof(T);
}

} // namespace detail

/* GPU memory for some elements. Destroying it waits for the gpu's queued work. */
template <class T> class buffer {
public:
    using value_type = T;

    buffer(const gpu &on, std::size_t count) : size_(count) {
        std::uint64_t start = 0;
        check(kcache_alloc(on.get(), detail::bytes_for<T>(count), &start));
        owned_ = {on.get(), detail::free_buffer{on.pointer(), start}};
    }

    std::size_t size() const noexcept { return owned_ ? size_ : 0; }

    /* In the executor. A launch takes it, or a later address in the buffer, for a pointer. */
    std::uint64_t address() const & {
        detail::usable(owned_.get());
        return owned_.get_deleter().address;
    }

    /* The address in this thread's own CUDA context, as kcache_map gives it. */
    std::uint64_t map() const & {
        std::uint64_t local = 0;
        check(kcache_map(owned_.get(), address(), &local));
        return local;
    }

    void address() const && = delete;
    void map() const && = delete;

private:
    friend class queue;
    std::unique_ptr<kcache_gpu, detail::free_buffer> owned_;
    std::size_t size_;
};

/* Zeroed, pinned host memory for some elements. Destroying it waits for the gpu's queued work. */
template <class T> class host_buffer {
public:
    host_buffer(const gpu &on, std::size_t count) : size_(count) {
        void *memory = nullptr;
        check(kcache_host_alloc(on.get(), detail::bytes_for<T>(count), &memory));
        owned_ = {memory, detail::free_host_buffer{on.pointer()}};
    }

    std::size_t size() const noexcept { return owned_ ? size_ : 0; }
    T *data() const & { return static_cast<T *>(detail::usable(owned_.get())); }
    T *begin() const & { return data(); }
    T *end() const & { return data() + size_; }
    T &operator[](std::size_t index) const & { return data()[index]; }

    void data() const && = delete;
    void begin() const && = delete;
    void end() const && = delete;
    void operator[](std::size_t) const && = delete;

private:
    std::unique_ptr<void, detail::free_host_buffer> owned_;
    std::size_t size_;
};

struct launch_options {
    dim grid{}, block{};
    std::size_t shared_bytes = 0;
    dim cluster{0, 0, 0};
    std::uint32_t deadline_ms = 0;
    std::uint64_t flags = 0;
};

/* A copy covers all of its source, and starts at the start of its target. The host's side is an
 * array, a vector, a host_buffer or any other contiguous range of the buffer's element type. */
class queue : public detail::owner<std::unique_ptr<kcache_queue, detail::close_queue>> {
public:
    explicit queue(const gpu &on) : owner(open(on)) {}

    void sync(std::uint32_t timeout_ms = 0) const { check(kcache_queue_sync(get(), timeout_ms)); }

    /* Queues a launch, after checking the count and the sizes of the arguments. For a pointer or a
     * reference, pass a buffer. */
    template <class... Args>
    void launch(const kcache::module &from, detail::c_string kernel, const launch_options &given,
                const Args &...args) const {
        kcache_launch_options options = KCACHE_LAUNCH_OPTIONS_INIT;
        detail::set_sides(options.grid, given.grid);
        detail::set_sides(options.block, given.block);
        detail::set_sides(options.cluster, given.cluster);
        options.deadline_ms = given.deadline_ms;
        options.shared_bytes = given.shared_bytes;
        options.flags = given.flags;
        const std::array<kcache_arg, sizeof...(Args)> list{argument(args)...};
        check(kcache_queue_launch(get(), from.get(), kernel.text, &options, list.data(),
                                  list.size()));
    }

    template <class T, class Range> void upload(const buffer<T> &to, const Range &from) const {
        check(kcache_queue_upload(get(), address_of(to), std::data(from), bytes_in<T>(from)));
    }

    template <class Range, class T> void download(Range &&to, const buffer<T> &from) const {
        check(kcache_queue_download(get(), std::data(to), address_of(from),
                                    bytes_that_fit(to, from)));
    }

    template <class T> [[nodiscard]] std::vector<T> download(const buffer<T> &from) const {
        std::vector<T> to(from.size());
        download(to, from);
        return to;
    }

    template <class T> void upload_async(const buffer<T> &to, const host_buffer<T> &from) const {
        check(kcache_queue_upload_async(get(), address_of(to), from.data(), bytes_in<T>(from)));
    }

    template <class T> void download_async(const host_buffer<T> &to, const buffer<T> &from) const {
        check(kcache_queue_download_async(get(), to.data(), address_of(from),
                                          bytes_that_fit(to, from)));
    }

    template <class T> void copy(const buffer<T> &to, const buffer<T> &from) const {
        check(kcache_queue_copy(get(), address_of(to), address_of(from), from.size() * sizeof(T)));
    }

    template <class T>
    void fill(const buffer<T> &to, const typename buffer<T>::value_type &value) const {
        static_assert(sizeof(T) == 1 || sizeof(T) == 2 || sizeof(T) == 4,
                      "a fill needs elements of 1, 2 or 4 bytes");
        check(kcache_queue_fill(get(), address_of(to), to.size() * sizeof(T), std::addressof(value),
                                sizeof(T)));
    }

    /* These two copy sizeof(T) bytes, from `offset` bytes into the variable. */
    template <class T>
    void write_global(const kcache::module &in, detail::c_string name, const T &value,
                      std::size_t offset = 0) const {
        check(kcache_queue_write_global(get(), in.get(), name.text, offset, std::addressof(value),
                                        detail::bytes_for<T>(1)));
    }

    template <class T>
    [[nodiscard]] T read_global(const kcache::module &in, detail::c_string name,
                                std::size_t offset = 0) const {
        T value{};
        check(kcache_queue_read_global(get(), in.get(), name.text, offset, std::addressof(value),
                                       detail::bytes_for<T>(1)));
        return value;
    }

    void start_timer() const { check(kcache_queue_start_timer(get())); }

    /* Returns seconds. */
    double stop_timer() const {
        double seconds = 0;
        check(kcache_queue_stop_timer(get(), &seconds));
        return seconds;
    }

private:
    static std::unique_ptr<kcache_queue, detail::close_queue> open(const gpu &on) {
        kcache_queue *opened = nullptr;
        check(kcache_queue_open(on.get(), &opened));
        return {opened, detail::close_queue{on.pointer()}};
    }

    /* Returns a reference, which a launch's argument can point at. */
    template <class T> const std::uint64_t &address_of(const buffer<T> &used) const {
        if (detail::usable(used.owned_.get()) !=
            detail::usable(pointer().get_deleter().open_gpu.get()))
            throw error(KCACHE_ERROR_INVALID,
                        "the buffer belongs to another kcache::gpu than the queue does");
        return used.owned_.get_deleter().address;
    }

    template <class T> kcache_arg argument(const buffer<T> &used) const {
        return detail::argument(address_of(used));
    }

    template <class T> static kcache_arg argument(const T &value) noexcept {
        static_assert(!std::is_pointer_v<T>,
                      "the executor cannot follow this process's pointers; pass a kcache::buffer");
        return detail::argument(value);
    }

    template <class T, class Range> static std::size_t bytes_in(const Range &range) {
        using element = std::remove_cv_t<std::remove_pointer_t<decltype(std::data(range))>>;
        static_assert(std::is_same_v<element, T>,
                      "both sides of a copy must have one element type");
        return std::size(range) * sizeof(T);
    }

    template <class Range, class T>
    static std::size_t bytes_that_fit(const Range &to, const buffer<T> &from) {
        if (bytes_in<T>(to) < from.size() * sizeof(T))
            throw error(KCACHE_ERROR_INVALID, "a buffer of " + std::to_string(from.size()) +
                                                  " elements cannot be downloaded into " +
                                                  std::to_string(std::size(to)));
        return from.size() * sizeof(T);
    }
};

} // namespace kcache

#endif
