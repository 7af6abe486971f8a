// The compiler must refuse each line that is marked, with the words in the mark, and no other line.
#include <kcache.hpp>

void refusals(kcache::client &client, kcache::module &module, kcache::function &function,
              kcache::gpu &gpu, kcache::queue &queue, kcache::buffer<float> &floats) {
    int integers[2] = {};
    function.launch({}, 1, &integers[0], nullptr, std::array<int, 2>{});
    function.launch({}, std::string()); // refused: argument must be trivially copyable
    function.launch({}, floats);        // refused: pass buffer.map()
    function.launch({}, integers);      // refused: cannot be an array
    queue.launch(module, "k", {}, 1, floats, floats.address() + 4, nullptr);
    queue.launch(module, "k", {}, std::vector<int>()); // refused: must be trivially copyable
    queue.launch(module, "k", {}, &integers[0]);       // refused: this process's pointers
    queue.upload(floats, integers);                    // refused: one element type
    queue.fill(kcache::buffer<double>(gpu, 1), 0);     // refused: 1, 2 or 4 bytes
    kcache::buffer<std::string> texts(gpu, 1);         // refused: must be trivially copyable
    function.launch({1.5, 1});                         // refused: no matching function
    client.compile("").cubin();                        // refused: deleted
    client.compile("").kernel("k");                    // refused: deleted
    client.compile("").get();                          // refused: deleted
    client.list().begin();                             // refused: deleted
    kcache::instance(module).get_global("v");          // refused: deleted
    kcache::buffer<int>(gpu, 1).address();             // refused: deleted
    kcache::host_buffer<int>(gpu, 1).data();           // refused: deleted
}
