// The native half of Bridge.java.
#include <jni.h>

#include "../workload.h"

FRAME static void relay(JNIEnv *env, jclass class) {
    (*env)->CallStaticVoidMethod(env, class, (*env)->GetStaticMethodID(env, class, "up", "()V"));
    spin();
}

JNIEXPORT void JNICALL Java_demo_Bridge_down(JNIEnv *env, jclass class) {
    relay(env, class);
    spin();
}
