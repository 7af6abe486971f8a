#include <glm/glm.hpp>
#include <glm/gtc/constants.hpp>
#include <glm/gtc/matrix_transform.hpp>
#include <glm/gtc/quaternion.hpp>
#include <glm/gtc/type_ptr.hpp>

__global__ void turn(glm::vec3 *points, glm::quat by) {
    glm::mat4 view = glm::rotate(glm::mat4(1.f), glm::pi<float>() / 2, glm::vec3(0, 0, 1));
    glm::vec3 point = glm::vec3(glm::inverse(view) * glm::vec4(by * points[threadIdx.x], 1));
    points[threadIdx.x] = glm::clamp(glm::normalize(glm::sin(point)), 0.f, glm::value_ptr(point)[0]);
}
