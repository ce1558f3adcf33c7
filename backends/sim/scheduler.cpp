#include "sim/scheduler.hpp"

#include <utility>

#include "base/permit.hpp"

namespace twinmem::detail {

std::shared_ptr<Scheduler::Queue> Scheduler::create_queue(int device) {
  const Lock lock(mutex_);
  return std::make_shared<Queue>(++queues_made_, device);
}

void Scheduler::push(const std::shared_ptr<Queue>& queue, Queue::Step step) {
  const Lock lock(mutex_);
  busy_.reserve(busy_.size() + 1);
  queue->steps_.push_back(std::move(step));
  if (queue->steps_.size() == 1) busy_.push_back(queue);
  ++queue->submitted_;
}

void Scheduler::submit(const std::shared_ptr<Queue>& queue, std::function<void()> work) {
  push(queue, {std::move(work), {}});
}

void Scheduler::order_after(const std::shared_ptr<Queue>& queue, const Point& point) {
  push(queue, {{}, point});
}

Scheduler::Point Scheduler::end_of(const std::shared_ptr<Queue>& queue) {
  const Lock lock(mutex_);
  return {queue, queue->submitted_};
}

bool Scheduler::passed(const Point& point) {
  const Lock lock(mutex_);
  return reached(point);
}

/// The queue whose next step must run first, for a point that has not been reached.
std::shared_ptr<Scheduler::Queue> Scheduler::holding_up(Point point) {
  while (!reached(point.queue->steps_.front().after)) point = Point(point.queue->steps_.front().after);
  return point.queue;
}

void Scheduler::run_step(const std::shared_ptr<Queue>& queue, Lock& lock) {
  const CriticalSection running;  // others wait for this step, though the lock is let go
  queue->running_ = true;
  std::function<void()> work = std::exchange(queue->steps_.front().work, {});
  lock.unlock();
  if (const Permit permit; work) std::exchange(work, {})();
  lock.lock();
  queue->running_ = false;
  queue->steps_.pop_front();
  queue->polls_ = 0;
  ++queue->finished_;
  if (queue->steps_.empty()) std::erase(busy_, queue);
  step_finished_.notify_all();
}

void Scheduler::advance(std::vector<Point> goals, Lock& lock) {
  for (std::erase_if(goals, reached); !goals.empty(); std::erase_if(goals, reached)) {
    // Newest first, so that work which should have waited for older work overtakes it.
    std::shared_ptr<Queue> next = holding_up(goals[seed_ == 0 ? goals.size() - 1 : random_() % goals.size()]);
    if (seed_ != 0 && random_() % 4 == 0) {
      const std::shared_ptr<Queue>& bystander = busy_[random_() % busy_.size()];
      if (ready(*bystander)) next = bystander;
    }
    if (next->running_) {
      step_finished_.wait(lock);
    } else {
      run_step(next, lock);
    }
  }
}

bool Scheduler::poll(const Point& point) {
  constexpr unsigned fruitless_polls = 8;
  Lock lock(mutex_);
  if (!reached(point) && ++point.queue->polls_ > fruitless_polls) advance({point}, lock);
  return reached(point);
}

void Scheduler::wait(const Point& point) {
  Lock lock(mutex_);
  advance({point}, lock);
}

std::vector<Scheduler::Point> Scheduler::ends_of_busy_queues(int device) const {
  std::vector<Point> ends;
  for (const auto& queue : busy_) {
    if (queue->device() == device) ends.push_back({queue, queue->submitted_});
  }
  return ends;
}

Scheduler::Point Scheduler::end_of_device(int device) {
  Lock lock(mutex_);
  std::shared_ptr<Queue>& fence = fences_[device];
  if (!fence) fence = std::make_shared<Queue>(0, device);
  const std::vector<Point> ends = ends_of_busy_queues(device);
  lock.unlock();
  for (const Point& end : ends) {
    if (end.queue != fence) order_after(fence, end);
  }
  return end_of(fence);
}

void Scheduler::wait_device(int device) {
  Lock lock(mutex_);
  advance(ends_of_busy_queues(device), lock);
}

}  // namespace twinmem::detail
