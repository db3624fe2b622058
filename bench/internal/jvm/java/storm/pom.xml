<?xml version="1.0" encoding="UTF-8"?>
<!-- Names the jars that the benchmark fetches. The harness runs javac itself. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>spate.bench</groupId>
  <artifactId>storm</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.storm</groupId>
      <artifactId>storm-server</artifactId>
      <version>2.8.2</version>
    </dependency>
  </dependencies>
</project>
