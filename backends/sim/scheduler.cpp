#include "sim/scheduler.hpp"

#include <utility>

#include <chrono>
#include <thread>
#include "base/permit.hpp"

namespace twinmem::detail {

std::shared_ptr<Scheduler::Queue> Scheduler::create_queue(int device) {
  const Lock lock(mutex_);
  return std::make_shared<Queue>(++queues_made_, device);
}

void Scheduler::push(const std::shared_ptr<Queue>& queue, Step step) {
  const Lock lock(mutex_);
  busy_.reserve(busy_.size() + 1);
  queue->steps_.push_back(std::move(step));
  if (queue->steps_.size() == 1) busy_.push_back(queue);
  ++queue->submitted_;
  start_driver(queue);
}

void Scheduler::submit(const std::shared_ptr<Queue>& queue, std::function<void()> work) {
  push(queue, {.work = std::move(work)});
}

void Scheduler::order_after(const std::shared_ptr<Queue>& queue, const Point& point) {
  push(queue, {.after = point});
}

Scheduler::Point Scheduler::end_of(const std::shared_ptr<Queue>& queue) {
  const Lock lock(mutex_);
  return {queue, queue->submitted_};
}

bool Scheduler::passed(const Point& point) {
  const Lock lock(mutex_);
  return reached(point);
}

bool Scheduler::ready(const Queue& queue) {
  const Step& next = queue.steps_.front();
  return !queue.running_ && reached(next.after) && (!next.allowed || next.allowed());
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

/// False if every goal, none of which has been reached, is held up by a step that cannot run now.
bool Scheduler::take_step(std::span<const Point> goals, Lock& lock) {
  // Newest first, so that work which should have waited for older work overtakes it.
  const std::size_t favourite = seed_ == 0 ? goals.size() - 1 : random_() % goals.size();
  std::shared_ptr<Queue> next;
  if (seed_ != 0 && random_() % 4 == 0) next = busy_[random_() % busy_.size()];
  for (std::size_t tried = 0; !next || !ready(*next); ++tried) {
    if (tried == goals.size()) return false;
    next = holding_up(goals[(favourite + goals.size() - tried) % goals.size()]);
  }
  run_step(next, lock);
  return true;
}

/// Until a step has finished, or for a while, since nothing announces that a step has become allowed.
void Scheduler::pause(unsigned fruitless, Lock& lock) {
  step_finished_.wait_for(lock, std::chrono::microseconds(std::min(20 * fruitless, 2000U)));
}

void Scheduler::advance(std::vector<Point> goals, Lock& lock) {
  unsigned fruitless = 0;
  for (std::erase_if(goals, reached); !goals.empty(); std::erase_if(goals, reached)) {
    fruitless = take_step(goals, lock) ? 0 : fruitless + 1;
    if (fruitless != 0) pause(fruitless, lock);
  }
}

bool Scheduler::asked_often(const Point& point) {
  constexpr unsigned fruitless_polls = 8;
  return !reached(point) && ++point.queue->polls_ > fruitless_polls;
}

bool Scheduler::poll(const Point& point) {
  Lock lock(mutex_);
  if (!asked_often(point)) return reached(point);
  while (!reached(point) && take_step({&point, 1}, lock)) {
  }
  return reached(point);
}

bool Scheduler::glance(const Point& point) {
  Lock lock(mutex_);
  if (!asked_often(point)) return reached(point);
  lock.unlock();
  set_going(point);
  return false;
}

void Scheduler::set_going(const Point& point) {
  const Lock lock(mutex_);
  point.queue->goal_ = std::max(point.queue->goal_, point.position);
  start_driver(point.queue);
}

// Each queue has its own thread, so that a step which blocks holds up no other queue. It ends when it has
// nothing to do, so an idle process can fork.
void Scheduler::start_driver(const std::shared_ptr<Queue>& queue) {
  if (stopped_ || queue->driven_ || queue->finished_ >= std::min(queue->goal_, queue->submitted_)) return;
  std::thread(&Scheduler::drive, this, queue).detach();
  queue->driven_ = true;
  ++drivers_;
}

void Scheduler::drive(const std::shared_ptr<Queue>& queue) {
  Lock lock(mutex_);
  for (unsigned fruitless = 0; !stopped_;) {
    const Point goal = {queue, std::min(queue->goal_, queue->submitted_)};
    if (reached(goal)) break;
    fruitless = take_step({&goal, 1}, lock) ? 0 : fruitless + 1;
    if (fruitless != 0) pause(fruitless, lock);
  }
  queue->driven_ = false;
  --drivers_;
  step_finished_.notify_all();
}

void Scheduler::stop() noexcept {
  Lock lock(mutex_);
  stopped_ = true;
  step_finished_.wait_for(lock, std::chrono::seconds(1), [&] { return drivers_ == 0; });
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

void Scheduler::wait_device(int device) {
  Lock lock(mutex_);
  advance(ends_of_busy_queues(device), lock);
}

}  // namespace twinmem::detail
