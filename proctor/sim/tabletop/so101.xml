<!--
An SO-101 at a table, in the table's frame, with every joint at the middle of its range.
Joint positions, axes, limits, masses and servo figures are those of TheRobotStudio's so101_new_calib.
Collision bits: 1 is the table, walls, bowl and base, 2 the arm, 4 the items. The arm does not collide with itself.
-->
<mujoco model="proctor-twin">
  <!--
  Both choices keep a held item in the jaws. With a low impratio it creeps out within seconds. Implicit
  damping slows the arm after the contacts have been solved, so that it slips whenever the arm is jerked.
  -->
  <option integrator="Euler" cone="elliptic" impratio="500" tolerance="1e-6">
    <flag eulerdamp="disable" sleep="enable" autoreset="disable"/>
  </option>
  <size memory="4M"/>
  <statistic extent="1" center="0.15 0 0"/>
  <visual>
    <quality shadowsize="0" offsamples="0" numslices="14" numstacks="6" numquads="1"/>
    <headlight ambient="0.42 0.42 0.42" diffuse="0.3 0.3 0.3" specular="0 0 0"/>
    <map znear="0.01" zfar="6"/>
  </visual>

  <default>
    <!-- Contacts are damped as hard as the time step allows, or a swung item drifts outwards in the jaws. -->
    <geom type="box" contype="0" conaffinity="0" solref="-30000 -430" solimp="0.98 0.995 0.001"
          friction="0.5 0.002 0.0001" rgba="0.62 0.5 0.82 1"/>
    <joint damping="0.6" armature="0.028"/>
    <position kp="998.22" kv="2.731" forcerange="-3.35 3.35" inheritrange="1"/>
    <default class="link">
      <geom contype="2" conaffinity="5"/>
      <default class="pad">
        <geom condim="4" friction="1.4 0.008 0.0001" rgba="0.2 0.2 0.22 1"/>
      </default>
    </default>
    <default class="servo">
      <geom rgba="0.1 0.1 0.11 1"/>
    </default>
  </default>

  <worldbody>
    <light directional="true" castshadow="false" dir="-0.35 0.45 -1" diffuse="0.45 0.45 0.45" specular="0 0 0"/>
    <geom name="table" type="plane" size="0.9 0.9 0.9" contype="1" conaffinity="6" rgba="0.74 0.66 0.54 1"/>
    <camera name="middle" pos="0.62 0 0.48" xyaxes="0 1 0 -0.669 0 0.743" fovy="44"/>
    <replicate count="4" euler="0 0 90">
      <geom contype="1" conaffinity="4" pos="1 0 0.6" size="0.1 1 0.6" rgba="0.85 0.86 0.88 1"/>
    </replicate>
    <geom contype="1" conaffinity="4" pos="-0.02 0 0.009" size="0.043 0.055 0.009"/>
    <geom contype="1" conaffinity="4" pos="-0.026 0 0.045" size="0.04 0.025 0.027"/>

    <body name="shoulder" pos="0 0 0.0648">
      <joint name="shoulder_pan" axis="0 0 -1" range="-110 110"/>
      <inertial pos="0.0308 0 0.0253" mass="0.1" diaginertia="8.4e-5 8.1e-5 2.4e-5"/>
      <geom pos="0.019 0 0.022" size="0.031 0.024 0.016"/>
      <geom class="servo" pos="0.0304 0 0.042" size="0.0124 0.02 0.023"/>

      <body name="upper_arm" pos="0.0304 0 0.0542">
        <joint name="shoulder_lift" axis="0 1 0" range="-100 100"/>
        <inertial pos="0.0084 0 0.0898" mass="0.103" diaginertia="1.47e-4 1.42e-4 4.1e-5"/>
        <geom class="link" pos="0 0 0.058" size="0.012 0.03 0.07"/>
        <geom class="servo" pos="0.0155 0 0.1126" size="0.023 0.02 0.0124"/>

        <body name="forearm" pos="0.028 0 0.11257">
          <joint name="elbow_flex" axis="0 1 0" range="-96.83 96.83"/>
          <inertial pos="0.0981 0 0.0032" mass="0.104" diaginertia="2.9e-5 1.45e-4 1.6e-4"/>
          <geom class="link" pos="0.053 0 0" size="0.065 0.028 0.012"/>
          <geom class="servo" pos="0.1224 0 0.0052" size="0.023 0.02 0.0124"/>

          <body name="wrist" pos="0.1349 0 0.0052">
            <joint name="wrist_flex" axis="0 1 0" range="-95 95"/>
            <inertial pos="0.0386 0.01 0" mass="0.079" diaginertia="2.5e-5 2.1e-5 3.7e-5"/>
            <geom class="link" pos="0.014 0 0" size="0.026 0.029 0.015"/>
            <geom class="servo" pos="0.043 0.012 0" size="0.02 0.0227 0.0124"/>

            <body name="hand" pos="0.0611 -0.00018 0" euler="2.789 0 0">
              <joint name="wrist_roll" axis="-1 0 0" range="-157.21 162.79"/>
              <inertial pos="0.0252 0 0" mass="0.087" diaginertia="3.5e-5 4.3e-5 2.8e-5"/>
              <geom class="link" pos="0.019 0 -0.011" size="0.019 0.024 0.024"/>
              <geom class="servo" pos="0.0234 0 0.0077" size="0.0124 0.02 0.023"/>
              <geom class="link" pos="0.061 0 -0.0195" size="0.026 0.008 0.0055" euler="0 -7 0"/>
              <geom class="pad" pos="0.0937 0 -0.0117" size="0.0107 0.0065 0.0038"/>
              <site name="grip" pos="0.0981 0 0" group="3"/>
              <geom class="servo" pos="0.03 0.062 0.004" size="0.004 0.016 0.016" euler="0 0 -28"/>
              <geom pos="0.02 0.04 0.004" size="0.002 0.02 0.012"/>
              <camera name="wrist" pos="0.036 0.06 0.004" xyaxes="0 0 1 0.469 0.883 0" fovy="62"/>

              <body name="jaw" pos="0.0234 0 0.0202">
                <joint name="gripper" axis="0 -1 0" range="-10 100"/>
                <inertial pos="0.03 0 -0.0016" mass="0.012" diaginertia="1.9e-6 5.3e-6 6.6e-6"/>
                <geom pos="0.005 0 0" size="0.015 0.0235 0.01"/>
                <geom class="link" pos="0.04 0 -0.0018" size="0.024 0.008 0.0055" euler="0 5 0"/>
                <geom class="pad" pos="0.0713 0 -0.0085" size="0.0107 0.0065 0.0038"/>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <position joint="shoulder_pan"/>
    <position joint="shoulder_lift"/>
    <position joint="elbow_flex"/>
    <position joint="wrist_flex"/>
    <position joint="wrist_roll"/>
    <!-- LeRobot holds the gripper's servo to half its torque. -->
    <position joint="gripper" kp="60" kv="0.5" forcerange="-1.675 1.675"/>
  </actuator>
</mujoco>
