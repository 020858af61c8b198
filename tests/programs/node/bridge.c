// An addon whose `down` works for a while, and then calls its argument.
#include <node_api.h>

__attribute__((noinline)) static void relay(napi_env env, napi_value function) {
    for (volatile int step = 0; step < 100000; step++) {}
    napi_call_function(env, function, function, 0, NULL, NULL);
    __asm__ volatile("");
}

static napi_value down(napi_env env, napi_callback_info call) {
    size_t count = 1;
    napi_value function;
    napi_get_cb_info(env, call, &count, &function, NULL, NULL);
    relay(env, function);
    return NULL;
}

NAPI_MODULE_INIT() {
    napi_value function;
    napi_create_function(env, "down", NAPI_AUTO_LENGTH, down, NULL, &function);
    napi_set_named_property(env, exports, "down", function);
    return exports;
}
